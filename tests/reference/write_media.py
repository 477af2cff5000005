"""Writes media/: tiny images and sounds, with what Pillow and transformers make of them."""

import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import soundfile
import transformers
from PIL import Image, ImageOps, PngImagePlugin
from safetensors.numpy import save_file

ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def png_by_hand(samples, colour_type, depth, interlaced, chunks=(), late_chunks=()):
    """Pillow writes neither interlaced files nor every depth."""
    def packed(row):
        if depth == 16:
            return row.astype(">u2").tobytes()
        return np.packbits(np.unpackbits(row.astype(np.uint8).reshape(-1, 1), axis=1)[:, 8 - depth:]).tobytes()

    parts = [samples[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [samples]
    rows = b"".join(b"\0" + packed(row) for part in parts if part.size for row in part)
    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], depth, colour_type, 0, 0, interlaced)
    chunks = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), *late_chunks, (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation, order=">"):
    tags = Image.Exif()
    tags.endian = order
    tags.update({0x10F: "reel", 0x112: orientation})
    return tags.tobytes()


def image_variants(image):
    """The RGB image's bytes in each way of saving it, by a file's name."""
    random = np.random.default_rng(0)
    rgb = np.array(image)
    wide = np.dstack([rgb, rgb[::-1, :, 0]]).astype(np.uint16) * 256 + random.integers(0, 256, (*rgb.shape[:2], 4))
    files = {}
    for name, colour_type, channels, depths in [("grey", 0, [0], [1, 2, 4, 8, 16]), ("rgb", 2, [0, 1, 2], [8, 16]), ("palette", 3, [0], [1, 4, 8]),
                                                ("grey_alpha", 4, [0, 3], [8, 16]), ("rgb_alpha", 6, [0, 1, 2, 3], [8, 16])]:
        for depth in depths:
            samples = wide[..., channels] >> (16 - depth)
            chunks = [(b"PLTE", random.bytes(3 << depth))] if name == "palette" else []
            files[f"{name}_{depth}.png"] = png_by_hand(samples, colour_type, depth, False, chunks)
            if depth == depths[0] and "alpha" not in name:
                clear = b"\0" if name == "palette" else samples[0, 0].astype(">u2").tobytes()
                chunks = [(b"gAMA", struct.pack(">I", 100000)), *chunks, (b"tRNS", clear)]
                files[f"{name}_{depth}_interlaced_clear.png"] = png_by_hand(samples, colour_type, depth, True, chunks)

    inks = Image.frombytes("CMYK", image.size, (wide >> 8).astype(np.uint8).tobytes())
    files |= {"baseline.jpg": saved(image, "JPEG"), "progressive.jpg": saved(image, "JPEG", progressive=True),
              "restarts.jpg": saved(image, "JPEG", optimize=True, subsampling=0, restart_marker_blocks=1),
              "grey.jpg": saved(image.convert("L"), "JPEG", optimize=True), "cmyk.jpg": saved(inks, "JPEG", optimize=True),
              "rgb.jpg": saved(image, "JPEG", optimize=True, keep_rgb=True), "named_as.png": saved(image, "JPEG", optimize=True, subsampling=1)}
    transform = files["cmyk.jpg"].index(b"Adobe") + 11
    files["ycck.jpg"] = files["cmyk.jpg"][:transform] + b"\2" + files["cmyk.jpg"][transform + 1:]

    for code in range(2, 10):
        files[f"turned_{code}.jpg"] = saved(image, "JPEG", optimize=True, exif=exif(code, "<>"[code % 2]))
    files["turned_by_xmp.jpg"] = saved(image, "JPEG", optimize=True, xmp=b'<x tiff:Orientation="8"/>')
    files["upright_despite_xmp.jpg"] = saved(image, "JPEG", optimize=True, exif=exif(1), xmp=b'<x tiff:Orientation="8"/>')
    files["turned.png"] = saved(image, "PNG", exif=exif(6))
    files["turned_at_the_end.png"] = png_by_hand(rgb, 2, 8, False, late_chunks=[(b"eXIf", exif(5)[6:])])
    profile, xmp = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(exif(7)):8}\n" + exif(7).hex("\n", -36) + "\n", zip=True)
    xmp.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>3</tiff:Orientation>")
    return files | {"turned_by_text.png": saved(image, "PNG", pnginfo=profile), "turned_by_xmp.png": saved(image, "PNG", pnginfo=xmp)}


def pillow_reads(path):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":  # convert would clip it
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    return np.array(image.convert("RGB"))


def transformers_processes(config, pixels):
    kind = "Bit" if "Bit" in config.get("image_processor_type", "") else "ViT"
    processor = getattr(transformers, f"{kind}ImageProcessorPil").from_dict(dict(config))
    return processor(Image.fromarray(pixels), return_tensors="np").pixel_values[0].astype(np.float32)


def sound_variants(samples, rate):
    """Two channels in each format."""
    kinds = {"i16.wav": ("WAV", "PCM_16"), "u8.wav": ("WAV", "PCM_U8"), "i24.wav": ("WAVEX", "PCM_24"), "f32.wav": ("WAV", "FLOAT"),
             "ulaw.wav": ("WAV", "ULAW"), "rf64.wav": ("RF64", "PCM_16"), "big_endian.wav": ("WAV", "PCM_16", "BIG"), "i16.flac": ("FLAC", "PCM_16"),
             "vorbis.ogg": ("OGG", "VORBIS"), "opus.ogg": ("OGG", "OPUS"), "lame.mp3": ("MP3", "MPEG_LAYER_III")}
    files = {}
    for name, (kind, subtype, *order) in kinds.items():
        if subtype == "OPUS" and 48000 % rate:
            continue
        file = io.BytesIO()
        soundfile.write(file, samples, rate, subtype, *order, format=kind)
        files[name] = file.getvalue()
    return files


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


BIT = {"image_processor_type": "BitImageProcessor"}
IMAGE_CASES = [
    *[((23, 31), {"size": {"height": 7, "width": 6}, "resample": resample}) for resample in range(6)],
    *[((4, 5), {"size": [7, 9], "resample": resample}) for resample in range(6)],
    ((40, 9), {"size": 6, "feature_extractor_type": "ViTFeatureExtractor"}),
    ((6, 9), {"size": 6, "do_rescale": False, "image_mean": 100, "image_std": [1, 2, 3]}),
    ((5, 4), {"do_resize": False, "do_normalize": False, "rescale_factor": 0.5}),
    ((23, 31), {"size": 8, "do_center_crop": True, "crop_size": 5}),
    ((23, 31), {**BIT, "size": 8, "crop_size": {"height": 5, "width": 7}}),
    ((31, 23), {**BIT, "size": {"shortest_edge": 5}, "do_center_crop": False}),
    ((23, 31), {**BIT, "size": 5, "crop_size": [8, 9]}),
    ((23, 31), {**BIT, "crop_size": 6}),
]
WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor"}
# A config, and how many times the signal is repeated.
MEL_CASES = [(WHISPER, 1), ({**WHISPER, "feature_size": 128, "chunk_length": 1}, 8),
             ({**WHISPER, "feature_size": 20, "chunk_length": 1, "sampling_rate": 24000, "n_fft": 512, "hop_length": 350}, 12)]


def main():
    folder = Path(__file__).parent / "media"
    random = np.random.default_rng(1)
    images = image_variants(Image.fromarray(random.integers(0, 256, (9, 11, 3), dtype=np.uint8)))
    write_files(folder / "images", images)
    tensors = {f"images/{name}": pillow_reads(folder / "images" / name) for name in images}

    # tests/media/sound_test.cpp knows these tones. Lossy formats get longer, to have several frames.
    time = np.arange(4000)[:, None] / 8000
    tones = 0.5 * np.sin(2 * np.pi * time * [440, 700])
    write_files(folder / "sounds", {name: data for name, data in sound_variants(tones[:400], 8000).items() if name.endswith(".wav")})
    write_files(folder / "sounds", {name: data for name, data in sound_variants(tones, 8000).items() if not name.endswith(".wav")})

    for i, (size, config) in enumerate(IMAGE_CASES):
        tensors[f"pixels/{i}"] = random.integers(0, 256, (*size, 3), dtype=np.uint8)
        tensors[f"processed/{i}"] = transformers_processes(config, tensors[f"pixels/{i}"])
    tensors["signal"] = (0.3 * np.sin(np.arange(2000) ** 2 / 3000) + random.normal(0, 0.01, 2000)).astype(np.float32)
    for i, (config, repeats) in enumerate(MEL_CASES):
        extractor = transformers.WhisperFeatureExtractor.from_dict(dict(config))
        features = extractor(np.tile(tensors["signal"], repeats), sampling_rate=extractor.sampling_rate).input_features[0]
        tensors[f"first_frames/{i}"], tensors[f"last_frames/{i}"] = features[:, :16], features[:, -2:]
    save_file({name: np.ascontiguousarray(value) for name, value in tensors.items()}, folder / "expected.safetensors")
    (folder / "image_configs.jsonl").write_text("".join(json.dumps(config) + "\n" for _, config in IMAGE_CASES))
    (folder / "sound_configs.jsonl").write_text("".join(json.dumps(config) + "\n" for config, _ in MEL_CASES))


if __name__ == "__main__":
    main()
