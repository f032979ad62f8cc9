# Any base will do that has python3, 3.11 or later, with venv.
ARG BASE_IMAGE=docker.io/library/python:3.13-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/fairhorn \
    && /opt/fairhorn/bin/pip install --no-cache-dir --constraint requirements.lock '.[postgresql]' \
    && /opt/fairhorn/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
COPY --from=build /opt/fairhorn /opt/fairhorn
COPY deploy/healthcheck.py /opt/fairhorn/healthcheck.py
# Variables and not arguments, so that they still hold when `docker run` is given a command.
# On these addresses `serve` starts only with --tokens, --tls-client-ca or --insecure.
ENV PATH=/opt/fairhorn/bin:$PATH \
    FAIRHORN_GRPC=0.0.0.0:9070 \
    FAIRHORN_HTTP=0.0.0.0:9080
USER 65532:65532
EXPOSE 9070 9080
HEALTHCHECK --interval=15s --timeout=10s --start-period=15s CMD ["python3", "/opt/fairhorn/healthcheck.py"]
ENTRYPOINT ["fairhorn"]
CMD ["serve"]
