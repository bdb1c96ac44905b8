# The interop suite starts Redis and both peers itself, so one container holds everything.
FROM rust:1-bookworm
RUN apt-get update \
 && apt-get install --yes --no-install-recommends maven openjdk-17-jdk-headless redis-server \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /redisson-lock
COPY . .
RUN cargo test --no-run --test interop
CMD ["cargo", "test", "--test", "interop"]
