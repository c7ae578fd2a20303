#!/usr/bin/env bash
# Makes the files that `vlactl doctor` decodes. FFMPEG names one that has x264, x265 and libaom.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# Three frames of 64 by 64 pixels: red, green and blue.
encode() {
  "${FFMPEG:-ffmpeg}" -v error -y -f lavfi \
    -i "nullsrc=s=64x64:r=10:d=0.3,format=gbrp,geq=r='255*eq(N,0)':g='255*eq(N,1)':b='255*eq(N,2)'" \
    -fflags +bitexact -flags +bitexact "$@"
}

encode -pix_fmt yuv420p -c:v libaom-av1 -crf 10 av1.mp4
encode -pix_fmt yuv420p -c:v libx264 -qp 10 -bsf:v filter_units=remove_types=6 h264.mp4
encode -pix_fmt yuv420p -c:v libx265 -x265-params qp=10:info=0:log-level=error hevc.mp4
encode -pix_fmt yuv420p -c:v mpeg4 -q:v 2 mpeg4.mp4
encode -pix_fmt yuvj420p -frames:v 1 -update 1 red.jpg
encode -pix_fmt rgb24 -frames:v 1 -update 1 red.png
