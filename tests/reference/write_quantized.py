"""Writes quantized.gguf with the `gguf` package, which is the oracle of reel's block formats.

For each type it holds blocks of random bytes and their values, and for the types that the package
can encode, its encoding of the tensor "values".
"""

from pathlib import Path

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
# Where a block has its f16 scales, which must be finite.
SCALES = {
    Type.Q8_0: [0], Type.Q4_0: [0], Type.Q4_1: [0, 2], Type.Q5_0: [0], Type.Q5_1: [0, 2],
    Type.Q4_K: [0, 2], Type.Q5_K: [0, 2], Type.Q6_K: [208],
}  # fmt: skip


def main() -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(Path(__file__).with_name("quantized.gguf"), "none")
    values = random.standard_normal((2, 256)).astype(np.float32)
    # A block of zeros, one of ties and one of a single sign.
    values[0, :32] = 0
    values[0, 32:64] = np.arange(-16, 16) * 127 / 32
    values[0, 64:96] = np.abs(values[0, 64:96]) + 1
    writer.add_tensor("values", values)
    for kind, places in SCALES.items():
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (512 // length, size), dtype=np.uint8)
        for place in places:
            scales = random.standard_normal((len(blocks), 1)).astype(np.float16)
            blocks[:, place : place + 2] = scales.view(np.uint8)
        name, rows = kind.name.lower(), blocks.reshape(2, -1)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.values", gguf.dequantize(rows, kind))
        if length == 32:
            writer.add_tensor(f"{name}.encoded", gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
