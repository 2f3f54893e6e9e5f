"""Times reading a photo, a document and a clip, by SwimBird and by the usual Python libraries, in turns.

    python bench/media/compare.py FOLDER [NAME...]

Makes its files in FOLDER, once.
Needs a build, ffmpeg, train/'s requirements, pillow-heif, psutil, pypdfium2, reportlab and torchcodec
(or av, with VIDEO_BACKEND=pyav).
Each side starts from the file's bytes and ends with RGB at the size that the model sees.
"""

import io
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import psutil
import pypdfium2
from PIL import Image, ImageCms
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

ROOT = Path(__file__).parents[2]
ROUNDS = 3
pillow_heif.register_heif_opener()


def photo() -> Image.Image:
    """Noise at several scales, which compresses about as a photograph does."""
    random = np.random.default_rng(1)

    def noise(scale: int, channels: int) -> Any:
        small = random.integers(256, size=(3024 // scale, 4032 // scale, channels), dtype=np.uint8).squeeze()
        return np.atleast_3d(np.asarray(Image.fromarray(small).resize((4032, 3024)))).astype(np.float32) - 128

    pixels = 128 + 0.8 * noise(252, 3) + 0.25 * noise(24, 3) + 0.09 * noise(4, 1) + 0.03 * noise(2, 1)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def make_heic(path: Path, as_phone: bool) -> None:
    """A phone's has tiles, a rotation and a Display P3 profile."""
    exif = Image.Exif()
    exif[274] = 6
    profile = Image.open(ROOT / "test/fixtures/media/base-p3.png").info["icc_profile"]
    options = {"tile_size": 512, "icc_profile": profile, "exif": exif.tobytes()} if as_phone else {}
    pillow_heif.from_pillow(photo()).save(path, quality=62, enc_params={"preset": "superfast"}, **options)


def make_pdf(path: Path, pages: int) -> None:
    """Letter pages of text, with a chart on each and a photograph on every fifth."""
    canvas, figure = Canvas(str(path), pagesize=(612, 792)), photo().resize((1008, 756))
    words = (ROOT / "docs/architecture.md").read_text().encode("ascii", "ignore").decode().split()
    random = np.random.default_rng(1)
    for page in range(pages):
        canvas.setFont("Times-Roman", 10)
        for line in range(40):
            canvas.drawString(54, 740 - 12 * line, " ".join(random.choice(words, 14)))
        canvas.lines([(54 + x, 60, 54 + x, 60 + random.integers(180)) for x in range(0, 240, 3)])
        if page % 5 == 0:
            figure.rotate(page).save(jpeg := io.BytesIO(), "JPEG")
            canvas.drawImage(ImageReader(jpeg), 320, 60, 240, 180)
        canvas.showPage()
    canvas.save()


def make_clip(path: Path, seconds: int) -> None:
    """1080p H.264 at 30 frames a second: five seconds, repeated."""
    piece = path.with_name("piece.mp4")
    source = "-f lavfi -i testsrc2=1920x1080:30:d=5 -pix_fmt yuv420p -preset veryfast -b:v 3M -g 60"
    subprocess.run(["ffmpeg", "-v", "error", "-y", *source.split(), piece], check=True)
    loop = ["-stream_loop", str(seconds // 5 - 1), "-i", str(piece), "-c", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *loop, path], check=True)


def to_model_size(image: Image.Image) -> int:
    size = (round(image.width / 32) * 32, round(image.height / 32) * 32)
    return 3 * int(np.prod(image.resize(size, Image.Resampling.BICUBIC).size))


def read_heic(path: Path) -> int:
    image: Any = Image.open(path)
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return to_model_size(image)


def read_pdf(path: Path) -> int:
    pages = pypdfium2.PdfDocument(path.read_bytes())
    return sum(to_model_size(page.render(scale=150 / 72, rev_byteorder=True).to_pil()) for page in pages)


def clip_reader() -> Callable[[Path], int]:
    from transformers import Qwen3VLVideoProcessor
    from transformers.video_utils import load_video

    processor = Qwen3VLVideoProcessor()
    processor.size = {"shortest_edge": 4096, "longest_edge": 25165824}

    def read(path: Path) -> int:
        frames, _ = load_video(
            str(path),
            backend=os.environ.get("VIDEO_BACKEND", "torchcodec"),
            device="cpu",
            sample_indices_fn=processor.sample_frames,
        )
        patches = processor(frames, do_sample_frames=False, do_rescale=False, do_normalize=False).pixel_values_videos
        return int(patches.numel())

    return read


class Ours:
    def __init__(self) -> None:
        command = ["node", "bench/media/read.mjs"]
        self.process = psutil.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def read(self, path: Path) -> Any:
        print(path.resolve(), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def peak_mib(self, path: Path) -> int:
        """Of the process and its children, sampled every 50 ms."""
        reading, peak = threading.Thread(target=self.read, args=[path]), 0
        reading.start()
        while reading.is_alive():
            family = [self.process, *self.process.children()]
            peak = max(peak, sum(one.as_dict(["memory_info"], ad_value=[0])["memory_info"][0] for one in family))
            time.sleep(0.05)
        return peak >> 20


def compare(path: Path, rival: Callable[[Path], int]) -> None:
    ours = Ours()
    first = ours.read(path)
    rounds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        assert rival(path) == first["bytes"]
        rounds.append({"rival": time.perf_counter() - started, **ours.read(path)})
    ours.process.communicate()
    seconds, theirs, turn = (
        statistics.median(one[key] for one in rounds) for key in ["seconds", "rival", "longestTurn"]
    )
    print(
        f"{path.name}, {path.stat().st_size / 1e6:.1f} MB: {seconds:.2f} s ({first['seconds']:.2f} s at first)", end=""
    )
    print(f" against {theirs:.2f} s; longest turn of the event loop {1000 * turn:.0f} ms", flush=True)


def main(folder: Path, names: list[str]) -> None:
    makers: dict[str, Callable[[Path], None]] = {
        "phone.heic": lambda path: make_heic(path, as_phone=True),
        "untiled.heic": lambda path: make_heic(path, as_phone=False),
        "50.pdf": lambda path: make_pdf(path, 50),
        "500.pdf": lambda path: make_pdf(path, 500),
        "1-minute.mp4": lambda path: make_clip(path, 60),
        "10-minutes.mp4": lambda path: make_clip(path, 600),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in makers.items():
        if not (folder / name).exists():
            make(folder / name)
    for name in names or ["phone.heic", "untiled.heic", "50.pdf", "1-minute.mp4", "memory"]:
        if name == "memory":
            for file in [*makers][2:]:
                ours = Ours()
                print(f"{file}: peak memory {ours.peak_mib(folder / file)} MiB", flush=True)
                ours.process.communicate()
        else:
            compare(folder / name, clip_reader() if ".mp4" in name else read_pdf if ".pdf" in name else read_heic)


main(Path(sys.argv[1]), sys.argv[2:])
