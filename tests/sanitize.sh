#!/usr/bin/env bash
# Runs the tests on a copy built with gcc's AddressSanitizer and UndefinedBehaviorSanitizer, and
# with Cython's bounds checks. Usage: sanitize.sh PYTHON [PYTEST ARGUMENTS]
set -euo pipefail
python=$1
shift
cd "$(dirname "$0")/.."
copy=$PWD/build/sanitized

# Python's own flags include -fwrapv, which would hide signed overflow.
checks="-fsanitize=address,undefined -fno-sanitize-recover=all"
OGIVE_CHECKED=1 CC=gcc CFLAGS="$checks -fno-wrapv" LDFLAGS="$checks" \
    "$python" setup.py --quiet build --build-lib "$copy" --build-temp "$copy.objects"

# The sanitizer's dlopen does not search beside its caller, where NVRTC keeps a library.
packages=$("$python" -c "import sysconfig; print(sysconfig.get_path('platlib'))")
export LD_LIBRARY_PATH=$packages/nvidia/cu13/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# A child that is forked while another thread allocates can inherit a lock of gcc 12's sanitizer.
forks="tests/faults/test_faults.py::test_threads[fork_during_threaded_work]"

# libstdc++ is loaded early so that the sanitizer can follow the C++ exceptions of the peers.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$copy \
    "$python" -m pytest -q --capture=sys --deselect "$forks" "$@"
