#!/bin/bash
# Runs the Windows build of the path, pin and store tests under Wine.
set -euo pipefail
cd "$(dirname "$0")/../.."
eval "$(tests/setup.sh wine)"
work=$(mktemp -d)
export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' TMPDIR=$work
# Left to itself the server ends three seconds after its last client, and --kill then fails.
mkdir "$WINEPREFIX" && wineserver --persistent
trap 'wineserver --kill; wineserver --wait; rm -rf "$work"' EXIT
wineboot --init >/dev/null 2>&1

# Go needs ProcessPrng, which Wine 8 lacks.
library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[[ -e $library ]] || x86_64-w64-mingw32-gcc -shared -o "$library" -x c - -ladvapi32 <<'END'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T length) { return RtlGenRandom(data, length); }
END

GOOS=windows go test -count=1 -vet=off -exec wine ./pkg/internal/storage/{subpath,volume,index,keeper,store}
