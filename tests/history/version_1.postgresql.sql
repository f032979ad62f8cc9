-- A history as version 1 wrote it. This file never changes.
CREATE TABLE public.fairhorn_applications (
    id bigint NOT NULL,
    rm text NOT NULL,
    partition_name text NOT NULL,
    name text NOT NULL,
    queue text NOT NULL,
    user_name text NOT NULL,
    outcome text NOT NULL,
    reason text NOT NULL,
    submitted_at double precision NOT NULL,
    ended_at double precision NOT NULL,
    gang bigint NOT NULL,
    evictions bigint NOT NULL,
    user_groups jsonb NOT NULL,
    resource_seconds jsonb NOT NULL,
    tasks jsonb NOT NULL,
    started_at double precision,
    pod text
);
CREATE SEQUENCE public.fairhorn_applications_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fairhorn_applications_id_seq OWNED BY public.fairhorn_applications.id;
CREATE TABLE public.fairhorn_daily_usage (
    start bigint NOT NULL,
    series_id bigint NOT NULL,
    seconds double precision NOT NULL
);
CREATE TABLE public.fairhorn_evictions (
    id bigint NOT NULL,
    rm text NOT NULL,
    partition_name text NOT NULL,
    application text NOT NULL,
    queue text NOT NULL,
    user_name text NOT NULL,
    allocation_key text NOT NULL,
    node text NOT NULL,
    rule text NOT NULL,
    for_queue text NOT NULL,
    for_application text NOT NULL,
    for_user text NOT NULL,
    for_allocation_key text NOT NULL,
    for_pod text NOT NULL,
    placed_at double precision NOT NULL,
    evicted_at double precision NOT NULL,
    resources jsonb NOT NULL,
    pod text
);
CREATE SEQUENCE public.fairhorn_evictions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.fairhorn_evictions_id_seq OWNED BY public.fairhorn_evictions.id;
CREATE TABLE public.fairhorn_hourly_usage (
    start bigint NOT NULL,
    series_id bigint NOT NULL,
    seconds double precision NOT NULL
);
CREATE TABLE public.fairhorn_live_applications (
    id bigint NOT NULL,
    registration text NOT NULL,
    progress jsonb NOT NULL
);
CREATE TABLE public.fairhorn_registrations (
    id text NOT NULL,
    rm text NOT NULL,
    registered_at double precision NOT NULL,
    counted_from double precision NOT NULL,
    counted_until double precision NOT NULL,
    sequence bigint NOT NULL
);
CREATE TABLE public.fairhorn_series (
    id bigint NOT NULL,
    rm text NOT NULL,
    partition_name text NOT NULL,
    queue text NOT NULL,
    user_name text NOT NULL,
    resource text NOT NULL,
    last_day bigint NOT NULL
);
CREATE TABLE public.fairhorn_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.fairhorn_applications ALTER COLUMN id SET DEFAULT nextval('public.fairhorn_applications_id_seq'::regclass);
ALTER TABLE ONLY public.fairhorn_evictions ALTER COLUMN id SET DEFAULT nextval('public.fairhorn_evictions_id_seq'::regclass);
INSERT INTO public.fairhorn_applications VALUES (1, 'rm', 'default', 'done', 'root.a', 'ann', 'Completed', '', 1740787200, 1740792600, 0, 0, '["ann"]', '{"nvidia.com/gpu": 10800.0, "nvidia.com/gpu@H100": 10800.0}', '[{"count": 1, "running": 0, "seconds": 5400.0, "asked_at": 1740787200.0, "priority": 0, "resources": {"nvidia.com/gpu": 2, "nvidia.com/gpu@H100": 2}, "placeholder": false, "declared_runtime": 0.0}]', 1740787200, 'ns/done-0');
INSERT INTO public.fairhorn_daily_usage VALUES (1740787200, 1477740841636584571, 10800);
INSERT INTO public.fairhorn_daily_usage VALUES (1740787200, -5259162404430479888, 10800);
INSERT INTO public.fairhorn_daily_usage VALUES (1740787200, 311197369584173736, 6300);
INSERT INTO public.fairhorn_daily_usage VALUES (1740787200, -2752566879064751795, 6300);
INSERT INTO public.fairhorn_evictions VALUES (1, 'rm', 'default', 'long', 'root.b.x', 'bob', 'key1', 'h1', 'max-runtime', '', '', '', '', '', 1740787200, 1740792600, '{"nvidia.com/gpu": 0.5, "nvidia.com/gpu@H100": 0.5}', 'ns/long-0');
INSERT INTO public.fairhorn_hourly_usage VALUES (1740787200, 1477740841636584571, 7200);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740787200, -5259162404430479888, 7200);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740787200, 311197369584173736, 3600);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740787200, -2752566879064751795, 3600);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740790800, 1477740841636584571, 3600);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740790800, -5259162404430479888, 3600);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740790800, 311197369584173736, 2700);
INSERT INTO public.fairhorn_hourly_usage VALUES (1740790800, -2752566879064751795, 2700);
INSERT INTO public.fairhorn_live_applications VALUES (2455196555296082094, 'de13c8edc590493fa6de350bc179addd', '{"report": {"at": 1740794400.0, "number": 2, "has_ended": false, "application": {"id": 0, "pod": "ns/long-0", "gang": 0, "name": "long", "queue": "root.b.x", "tasks": [{"count": 2, "running": 1, "seconds": 12600.0, "asked_at": 1740787200.0, "priority": 0, "resources": {"nvidia.com/gpu": 0.5, "nvidia.com/gpu@H100": 0.5}, "placeholder": false, "declared_runtime": 5400.0}], "reason": "", "outcome": "Unknown", "ended_at": 1740794400.0, "evictions": 0, "user_name": "bob", "started_at": 1740787200.0, "user_groups": ["bob"], "submitted_at": 1740787200.0, "partition_name": "default", "resource_seconds": {}}}, "earlier": null, "backdated": [], "evictions": 1, "counted_until": 1740787200.0}');
INSERT INTO public.fairhorn_registrations VALUES ('de13c8edc590493fa6de350bc179addd', 'rm', 1740787200, 1740787200, 1740794400, 2);
INSERT INTO public.fairhorn_series VALUES (1477740841636584571, 'rm', 'default', 'root.a', 'ann', 'nvidia.com/gpu', 1740787200);
INSERT INTO public.fairhorn_series VALUES (-5259162404430479888, 'rm', 'default', 'root.a', 'ann', 'nvidia.com/gpu@H100', 1740787200);
INSERT INTO public.fairhorn_series VALUES (311197369584173736, 'rm', 'default', 'root.b.x', 'bob', 'nvidia.com/gpu', 1740787200);
INSERT INTO public.fairhorn_series VALUES (-2752566879064751795, 'rm', 'default', 'root.b.x', 'bob', 'nvidia.com/gpu@H100', 1740787200);
INSERT INTO public.fairhorn_version VALUES ('1');
SELECT pg_catalog.setval('public.fairhorn_applications_id_seq', 1, true);
SELECT pg_catalog.setval('public.fairhorn_evictions_id_seq', 1, true);
ALTER TABLE ONLY public.fairhorn_applications
    ADD CONSTRAINT fairhorn_applications_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fairhorn_daily_usage
    ADD CONSTRAINT fairhorn_daily_usage_pkey PRIMARY KEY (start, series_id);
ALTER TABLE ONLY public.fairhorn_evictions
    ADD CONSTRAINT fairhorn_evictions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fairhorn_hourly_usage
    ADD CONSTRAINT fairhorn_hourly_usage_pkey PRIMARY KEY (start, series_id);
ALTER TABLE ONLY public.fairhorn_live_applications
    ADD CONSTRAINT fairhorn_live_applications_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fairhorn_registrations
    ADD CONSTRAINT fairhorn_registrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fairhorn_series
    ADD CONSTRAINT fairhorn_series_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fairhorn_version
    ADD CONSTRAINT fairhorn_version_pkc PRIMARY KEY (version_num);
CREATE INDEX fairhorn_applications_by_name ON public.fairhorn_applications USING hash (name);
CREATE INDEX fairhorn_applications_by_pod ON public.fairhorn_applications USING hash (pod);
CREATE INDEX fairhorn_applications_by_time ON public.fairhorn_applications USING btree (ended_at, id);
CREATE INDEX fairhorn_evictions_by_application ON public.fairhorn_evictions USING hash (application);
CREATE INDEX fairhorn_evictions_by_key ON public.fairhorn_evictions USING hash (allocation_key);
CREATE INDEX fairhorn_evictions_by_pod ON public.fairhorn_evictions USING hash (pod);
CREATE INDEX fairhorn_evictions_by_time ON public.fairhorn_evictions USING btree (evicted_at, id);
