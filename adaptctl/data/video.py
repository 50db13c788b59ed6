"""Frames of video files, through the `video` extra."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from adaptctl.data.decoding import MAX_PIXELS
from adaptctl.errors import require_extra

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".flv")
# A playlist under one of those names could make FFmpeg read other files, or the network.
CONTAINERS = "mov,avi,matroska,mpeg,mpegts,asf,flv"
DEFAULT_EVERY = 30


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


class Video:
    """`frames` fills in the other attributes as it goes."""

    def __init__(self, path: Path) -> None:
        require_extra("av", "video")
        self.path = path
        self.rate: float | None = None
        self.captured: str | None = None
        self.error: str | None = None
        self.numbers: list[int] = []
        """Of the frames given so far."""
        self.bad_frames = 0

    def frames(self, every: int) -> Iterator[Image.Image]:
        """Frame 0 and every `every`-th after it, upright. The next good frame stands in for a bad one."""
        import av

        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        try:
            with av.open(self.path, container_options=options) as container:
                if not container.streams.video:
                    self.error = "it has no video stream"
                    return
                stream = container.streams.video[0]
                if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
                    self.error = f"its frames have over {MAX_PIXELS:,} pixels"
                    return
                stream.cctx.thread_type = "AUTO"
                rate = stream.average_rate or stream.guessed_rate
                self.rate = float(rate) if rate else None
                self.captured = container.metadata.get("creation_time")
                due = 0
                for number, frame in enumerate(_decoded(container.demux(stream))):
                    if frame is None:
                        self.bad_frames += 1
                    elif number >= due:
                        due = (number // every + 1) * every
                        self.numbers.append(number)
                        yield frame.to_image().rotate(frame.rotation, expand=True)
        except av.FFmpegError as error:
            self.error = str(error.strerror)


def _decoded(packets: Iterator[Packet[VideoStream]]) -> Iterator[VideoFrame | None]:
    """None keeps the place of a frame that does not decode."""
    import av

    for packet in packets:
        try:
            yield from packet.decode()
        except av.FFmpegError:
            yield None
