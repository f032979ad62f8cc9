-- A history as version 1 wrote it. This file never changes.
BEGIN TRANSACTION;
CREATE TABLE fairhorn_applications (
	id INTEGER NOT NULL,
	rm TEXT NOT NULL,
	partition_name TEXT NOT NULL,
	name TEXT NOT NULL,
	queue TEXT NOT NULL,
	user_name TEXT NOT NULL,
	outcome TEXT NOT NULL,
	reason TEXT NOT NULL,
	submitted_at DOUBLE NOT NULL,
	ended_at DOUBLE NOT NULL,
	gang BIGINT NOT NULL,
	evictions BIGINT NOT NULL,
	user_groups JSON NOT NULL,
	resource_seconds JSON NOT NULL,
	tasks JSON NOT NULL,
	started_at DOUBLE,
	pod TEXT,
	PRIMARY KEY (id)
);
INSERT INTO "fairhorn_applications" VALUES(1,'rm','default','done','root.a','ann','Completed','',1740787200.0,1740792600.0,0,0,'["ann"]','{"nvidia.com/gpu":10800.0,"nvidia.com/gpu@H100":10800.0}','[{"resources":{"nvidia.com/gpu":2,"nvidia.com/gpu@H100":2},"asked_at":1740787200.0,"placeholder":false,"priority":0,"declared_runtime":0.0,"count":1,"seconds":5400.0,"running":0}]',1740787200.0,'ns/done-0');
CREATE TABLE fairhorn_daily_usage (
	start BIGINT NOT NULL,
	series_id BIGINT NOT NULL,
	seconds DOUBLE NOT NULL,
	PRIMARY KEY (start, series_id)
)
 WITHOUT ROWID

;
INSERT INTO "fairhorn_daily_usage" VALUES(1740787200,-5259162404430479888,10800.0);
INSERT INTO "fairhorn_daily_usage" VALUES(1740787200,-2752566879064751795,6300.0);
INSERT INTO "fairhorn_daily_usage" VALUES(1740787200,311197369584173736,6300.0);
INSERT INTO "fairhorn_daily_usage" VALUES(1740787200,1477740841636584571,10800.0);
CREATE TABLE fairhorn_evictions (
	id INTEGER NOT NULL,
	rm TEXT NOT NULL,
	partition_name TEXT NOT NULL,
	application TEXT NOT NULL,
	queue TEXT NOT NULL,
	user_name TEXT NOT NULL,
	allocation_key TEXT NOT NULL,
	node TEXT NOT NULL,
	rule TEXT NOT NULL,
	for_queue TEXT NOT NULL,
	for_application TEXT NOT NULL,
	for_user TEXT NOT NULL,
	for_allocation_key TEXT NOT NULL,
	for_pod TEXT NOT NULL,
	placed_at DOUBLE NOT NULL,
	evicted_at DOUBLE NOT NULL,
	resources JSON NOT NULL,
	pod TEXT,
	PRIMARY KEY (id)
);
INSERT INTO "fairhorn_evictions" VALUES(1,'rm','default','long','root.b.x','bob','key1','h1','max-runtime','','','','','',1740787200.0,1740792600.0,'{"nvidia.com/gpu":0.5,"nvidia.com/gpu@H100":0.5}','ns/long-0');
CREATE TABLE fairhorn_hourly_usage (
	start BIGINT NOT NULL,
	series_id BIGINT NOT NULL,
	seconds DOUBLE NOT NULL,
	PRIMARY KEY (start, series_id)
)
 WITHOUT ROWID

;
INSERT INTO "fairhorn_hourly_usage" VALUES(1740787200,-5259162404430479888,7200.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740787200,-2752566879064751795,3600.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740787200,311197369584173736,3600.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740787200,1477740841636584571,7200.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740790800,-5259162404430479888,3600.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740790800,-2752566879064751795,2700.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740790800,311197369584173736,2700.0);
INSERT INTO "fairhorn_hourly_usage" VALUES(1740790800,1477740841636584571,3600.0);
CREATE TABLE fairhorn_live_applications (
	id BIGINT NOT NULL,
	registration TEXT NOT NULL,
	progress JSON NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "fairhorn_live_applications" VALUES(2455196555296082094,'c63f81d9a40a476d8a392bdd64d5981a','{"report":{"number":2,"at":1740794400.0,"application":{"partition_name":"default","name":"long","queue":"root.b.x","user_name":"bob","user_groups":["bob"],"outcome":"Unknown","submitted_at":1740787200.0,"started_at":1740787200.0,"ended_at":1740794400.0,"reason":"","pod":"ns/long-0","gang":0,"evictions":0,"tasks":[{"resources":{"nvidia.com/gpu":0.5,"nvidia.com/gpu@H100":0.5},"asked_at":1740787200.0,"placeholder":false,"priority":0,"declared_runtime":5400.0,"count":2,"seconds":12600.0,"running":1}],"resource_seconds":{},"id":0},"has_ended":false},"counted_until":1740787200.0,"earlier":null,"backdated":[],"evictions":1}');
CREATE TABLE fairhorn_registrations (
	id TEXT NOT NULL,
	rm TEXT NOT NULL,
	registered_at DOUBLE NOT NULL,
	counted_from DOUBLE NOT NULL,
	counted_until DOUBLE NOT NULL,
	sequence BIGINT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "fairhorn_registrations" VALUES('c63f81d9a40a476d8a392bdd64d5981a','rm',1740787200.0,1740787200.0,1740794400.0,2);
CREATE TABLE fairhorn_series (
	id BIGINT NOT NULL,
	rm TEXT NOT NULL,
	partition_name TEXT NOT NULL,
	queue TEXT NOT NULL,
	user_name TEXT NOT NULL,
	resource TEXT NOT NULL,
	last_day BIGINT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "fairhorn_series" VALUES(1477740841636584571,'rm','default','root.a','ann','nvidia.com/gpu',1740787200);
INSERT INTO "fairhorn_series" VALUES(-5259162404430479888,'rm','default','root.a','ann','nvidia.com/gpu@H100',1740787200);
INSERT INTO "fairhorn_series" VALUES(311197369584173736,'rm','default','root.b.x','bob','nvidia.com/gpu',1740787200);
INSERT INTO "fairhorn_series" VALUES(-2752566879064751795,'rm','default','root.b.x','bob','nvidia.com/gpu@H100',1740787200);
CREATE TABLE fairhorn_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT fairhorn_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fairhorn_version" VALUES('1');
CREATE INDEX fairhorn_applications_by_time ON fairhorn_applications (ended_at, id);
CREATE INDEX fairhorn_applications_by_name ON fairhorn_applications (name);
CREATE INDEX fairhorn_applications_by_pod ON fairhorn_applications (pod);
CREATE INDEX fairhorn_evictions_by_time ON fairhorn_evictions (evicted_at, id);
CREATE INDEX fairhorn_evictions_by_application ON fairhorn_evictions (application);
CREATE INDEX fairhorn_evictions_by_key ON fairhorn_evictions (allocation_key);
CREATE INDEX fairhorn_evictions_by_pod ON fairhorn_evictions (pod);
COMMIT;
