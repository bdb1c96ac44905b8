services:
  # docker compose run interop
  interop:
    build:
      context: .
      dockerfile: tests/Dockerfile
    init: true
    environment:
      - REDISSON_VERSION
    command: cargo test --test interop
