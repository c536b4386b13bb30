"""Decoded frames kept on disk, so that each clip is decoded once. Other packages need little but `frames.FrameCache`.

To find a clip, `hashes` gives its content, and `index` the path of each stream's entry. If one is missing, `room`
checks the disk and `filling` decodes the clip, while `ahead` lets an encoder begin meanwhile. `entries` writes and
reads the files, `info` is what they say of a clip, and `memory_maps` reads large frames faster.

To stay small, `layout` tells which files are jaxtd's. `bound` trims them while jobs run, and `pruning` on request.
"""
