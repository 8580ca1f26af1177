apiVersion: v2
name: configsvc
description: The configsvc server, on a PostgreSQL database that you provide
version: 0.1.0
