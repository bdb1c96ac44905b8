#!/bin/sh
# Runs the Redis server unpacked beside this file, with the libraries unpacked there too.
here=${0%/*}
for libraries in "$here"/usr/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$libraries"
done
exec "$here/usr/bin/redis-server" "$@"
