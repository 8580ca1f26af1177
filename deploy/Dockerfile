# From the repository's root:
#   docker build -f deploy/Dockerfile -t configsvc .
#   docker build -f deploy/Dockerfile -t configsvc-client --target client .
FROM python:3.13-slim AS source
COPY pyproject.toml README.md /src/
COPY configsvc /src/configsvc
COPY environments /src/environments
COPY packages /src/packages
COPY schemas /src/schemas
RUN python -m venv /opt/configsvc

FROM source AS client-build
RUN /opt/configsvc/bin/pip install --no-cache-dir /src/packages/client

FROM source AS server-build
# Add aws, azure or gcp for a server that reads secrets there.
ARG EXTRAS=postgres
RUN /opt/configsvc/bin/pip install --no-cache-dir "/src[${EXTRAS}]"

FROM python:3.13-slim AS client
COPY --from=client-build /opt/configsvc /opt/configsvc
RUN ln -s /opt/configsvc/bin/ctx /usr/local/bin/ctx
USER 65534:65534
ENTRYPOINT ["ctx"]

FROM python:3.13-slim AS server
COPY --from=server-build /opt/configsvc /opt/configsvc
RUN ln -s /opt/configsvc/bin/ctx /usr/local/bin/ctx
USER 65534:65534
ENV CTX_SERVER_HOST=0.0.0.0
EXPOSE 8470
ENTRYPOINT ["ctx"]
CMD ["serve"]
