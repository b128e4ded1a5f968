#!/bin/sh
# Remakes the PTX files here. Each names the release of nvcc that made it.
set -e
cd "$(dirname "$0")"
for source in *.cu; do
    nvcc -ptx -arch=sm_80 "$source"
done
