"""Compares reel::media with Pillow, transformers, soundfile and soxr, on your files and on variants of them."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

IMAGE_MODELS = ["google/vit-base-patch16-224", "facebook/dinov2-small"]
SOUND_MODEL = "openai/whisper-tiny"


class Comparison:
    def __init__(self, program, work):
        self.program, self.work, self.rows = program, work, {}

    def reel(self, *arguments):
        from safetensors.numpy import load_file

        done = subprocess.run([self.program, self.work / "result", *map(str, arguments)], capture_output=True, text=True)
        if done.returncode != 0 or done.stderr:
            sys.exit(f"{arguments}: {done.stderr}")
        return load_file(self.work / "result")["result"]

    def add(self, row, ours, theirs, limit, case):
        gap = abs(ours.astype(float) - theirs).max() if ours.shape == theirs.shape else float("inf")
        count, worst, _ = self.rows.get(row, (0, 0, limit))
        self.rows[row] = count + 1, max(worst, gap), limit
        if gap > limit:
            print(f"{row}: {case} differs by {gap:.3g}; the shapes are {ours.shape} and {theirs.shape}")


def config_folder(model):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, "preprocessor_config.json")).parent


def check_images(check, paths):
    import numpy as np
    import transformers
    import write_media as media
    from PIL import Image

    folders = {model: config_folder(model) for model in IMAGE_MODELS}
    for path in paths:
        variants = media.image_variants(Image.fromarray(media.pillow_reads(path)))
        media.write_files(check.work, variants)
        for file in [path, *(check.work / name for name in variants)]:
            check.add("decoding, against Pillow", check.reel("image", file), media.pillow_reads(file), 0, file)
        for model, folder in folders.items():
            config = json.loads((folder / "preprocessor_config.json").read_text())
            for file in [path, check.work / "turned_6.jpg"]:
                ours, pixels = check.reel("image", file, folder), media.pillow_reads(file)
                check.add(f"{model}, against transformers on Pillow", ours, media.transformers_processes(config, pixels), 1e-6, file)
                if transformers.utils.is_torchvision_available():
                    processor = getattr(transformers, config.get("image_processor_type", "ViTImageProcessor")).from_dict(dict(config))
                    theirs = processor(Image.fromarray(pixels), return_tensors="np").pixel_values[0]
                    check.add(f"{model}, against transformers on torchvision", ours, theirs, 0.05, file)

    random = np.random.default_rng(0)
    for case in range(300):
        old, new = np.exp(random.uniform(0, 6.5, (2, 2))).astype(int).tolist()
        image = Image.fromarray(random.integers(0, 256, (*old, 3), dtype=np.uint8))
        image.save(check.work / "noise.png", compress_level=0)
        config = {"size": new, "resample": case % 6, "do_rescale": False, "do_normalize": False}
        (check.work / "preprocessor_config.json").write_text(json.dumps(config))
        ours = check.reel("image", check.work / "noise.png", check.work).transpose(1, 2, 0)
        check.add("resizing noise, against Pillow", ours, np.array(image.resize(new[::-1], case % 6)), 0, (old, config))


def check_sounds(check, paths):
    import numpy as np
    import soundfile
    import soxr
    import transformers
    import write_media as media

    folder = config_folder(SOUND_MODEL)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    for i, path in enumerate(paths):
        samples, rate = soundfile.read(path, always_2d=True)
        other_rate = [44100, 48000, 8000, 16000, 22050][i % 5]
        channel = soxr.resample(samples[:, 0], rate, other_rate)
        variants = media.sound_variants(np.stack([channel, channel[::-1]], 1) * 0.9, other_rate)
        media.write_files(check.work, variants)
        for file in [path, *(check.work / name for name in variants)]:
            samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
            theirs = samples.mean(1) if rate == 16000 else soxr.resample(samples.mean(1), rate, 16000)
            check.add("samples at 16 kHz, against soundfile and soxr", check.reel("sound", file), theirs, 1e-5, file)
        theirs = extractor(check.reel("sound", path), sampling_rate=16000).input_features[0]
        check.add(f"{SOUND_MODEL}, against transformers", check.reel("sound", path, folder), theirs, 2e-4, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="an image or a sound")
    parser.add_argument("--program", default="build/tests/media_probe")
    flags = parser.parse_args()
    images = [path for path in flags.files if path.suffix.lower() in (".jpg", ".jpeg", ".png")]
    with tempfile.TemporaryDirectory() as work:
        check = Comparison(flags.program, Path(work))
        check_images(check, images)
        check_sounds(check, [path for path in flags.files if path not in images])
    for row, (count, worst, _) in check.rows.items():
        print(f"{row}: {count} cases, largest difference {worst:.2g}")
    sys.exit(any(worst > limit for _, worst, limit in check.rows.values()))


if __name__ == "__main__":
    main()
