# A server with TLS, and its database. docs/guides/deploying.md says how to create .env and secrets/.
name: configsvc

services:
  server:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        EXTRAS: ${EXTRAS:-postgres}
    environment:
      CTX_DATABASE_URL: postgresql://ctx@database/ctx
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?put a password of your own in deploy/.env}
      CTX_SERVER_TLS_CERT: /run/secrets/chain.pem
      CTX_SERVER_TLS_KEY: /run/secrets/key.pem
    env_file:
      - {path: secrets/server.env, required: false}
    secrets: [chain.pem, key.pem]
    ports: ["8470:8470"]
    networks: [default, database]
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      # The certificate is for the public name, so this request to the container itself does not verify it.
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client as h, ssl, sys;
          c = h.HTTPSConnection("127.0.0.1", 8470, context=ssl._create_unverified_context());
          c.request("GET", "/readyz");
          sys.exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 10s
      start_period: 1m
    read_only: true
    volumes: [/tmp]  # On disk, because a backup passes through it.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      core: 0
      nofile: 32768
    init: true
    stop_grace_period: 40s
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: ctx
      POSTGRES_DB: ctx
      POSTGRES_PASSWORD: *password
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ctx]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

networks:
  database: {internal: true}

volumes:
  database:

secrets:
  chain.pem: {file: secrets/chain.pem}
  key.pem: {file: secrets/key.pem}
