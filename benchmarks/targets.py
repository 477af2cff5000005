"""What training aims for against PyTorch at its best, and whether a measured row gets there."""

from dataclasses import dataclass

# A row in f32 also meets its speed-up at this share of the CPU's FMA limit.
ENOUGH_OF_LIMIT = 0.85
# A preset must reach this validation loss, this many times as fast as nanoGPT in PyTorch.
QUALITY_LOSS, QUALITY_SPEED_UP = 1.88, 10
# In bf16, the nanogpt preset must end this near its loss in f32.
BF16_LOSS_GAP = 0.02


@dataclass(frozen=True)
class Row:
    label: str
    our_ms: float
    their_ms: float
    speed_up: float
    memory: float
    share_of_limit: float
    fastest: str
    # What reel's products ran in.
    precision: str

    def __str__(self) -> str:
        return (f"{self.label:<32}{self.our_ms:>10.5g}{self.their_ms:>12.5g}{self.speed_up:>9.2f}x"
                f"{self.memory:>8.2f}{self.share_of_limit:>7.0%}  {self.fastest}")


@dataclass(frozen=True)
class Target:
    speed_up: float | None = None
    memory: float | None = None
    # Whether the row counts only on a CPU that multiplies in bf16.
    needs_bf16: bool = False
    or_near_limit: bool = False


# By the rows' labels.
TARGETS = {
    "tiny": Target(1.8, 0.15, or_near_limit=True),
    "small": Target(1.4, 0.45, or_near_limit=True),
    "gpt2": Target(1.3, 0.70, or_near_limit=True),
    "gpt2, 16-bit state": Target(memory=0.55),
    "gpt2, 8-bit state": Target(memory=0.55),
    "long": Target(1.4, 0.30, or_near_limit=True),
    "tiny_bf16, bf16": Target(2.0, needs_bf16=True),
    "small_bf16, bf16": Target(1.6, needs_bf16=True),
    "gpt2_bf16, bf16": Target(1.3, needs_bf16=True),
    "long_bf16, bf16": Target(1.6, needs_bf16=True),
    "lora_smollm2": Target(1.6),
    "lora_smollm2_bf16, bf16": Target(1.6, needs_bf16=True),
}


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def speed_verdict(row: Row, target: Target, least: float) -> str:
    if target.needs_bf16 and row.precision != "bf16":
        return "does not apply: this CPU has no bf16 products"
    if row.speed_up < least and target.or_near_limit:
        share = f"{row.share_of_limit:.1%} of the FMA limit, where {ENOUGH_OF_LIMIT:.0%} is enough"
        return f"{verdict(row.share_of_limit >= ENOUGH_OF_LIMIT)}, at {share}"
    return verdict(row.speed_up >= least)


def print_targets(rows: list[Row]) -> None:
    aimed = [(row, TARGETS[row.label]) for row in rows if row.label in TARGETS]
    if aimed:
        print(f"\n{'':<42}{'measured':>10}{'target':>8}")
    for row, target in aimed:
        if target.speed_up is not None:
            print(f"{row.label:<32}{'speed-up':<10}{row.speed_up:>10.3f}{target.speed_up:>8.2f}  "
                  f"{speed_verdict(row, target, target.speed_up)}")
        if target.memory is not None:
            print(f"{row.label:<32}{'memory':<10}{row.memory:>10.3f}{target.memory:>8.2f}  "
                  f"{verdict(row.memory <= target.memory)}")
