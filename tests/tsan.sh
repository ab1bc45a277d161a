#!/usr/bin/env bash
# Runs the native pool's checks, and then real fits, under gcc's ThreadSanitizer.
# Usage: tsan.sh PYTHON
set -euo pipefail
python=$1
cd "$(dirname "$0")/.."
copy=$PWD/build/tsan
mkdir -p "$copy"
export TSAN_OPTIONS=halt_on_error=1

gcc -O1 -g -fsanitize=thread -pthread -Ipyx tests/kernels/pool_checks.c -o "$copy/pool_checks"
"$copy/pool_checks"

CC=gcc CFLAGS=-fsanitize=thread LDFLAGS=-fsanitize=thread \
    "$python" setup.py --quiet build --build-lib "$copy" --build-temp "$copy.objects"
LD_PRELOAD=$(gcc -print-file-name=libtsan.so) PYTHONPATH=$copy:tests OPENBLAS_NUM_THREADS=1 \
    "$python" -m faults.races
