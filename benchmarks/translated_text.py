"""Real text in many scripts: the system's translated messages."""

import gettext
import random
import sys
from pathlib import Path

LOCALES = Path("/usr/share/locale")
LANGUAGES = [
    "am", "ar", "bn", "de", "el", "fa", "fr", "he", "hi", "ja", "ka", "km", "ko", "my", "ru", "ta",
    "th", "tr", "vi", "zh_CN", "zh_TW",
]


def messages(language: str) -> list[str]:
    found: set[str] = set()
    for path in (LOCALES / language).glob("LC_MESSAGES/*.mo"):
        try:
            with path.open("rb") as file:
                found.update(vars(gettext.GNUTranslations(file))["_catalog"].values())
        except (OSError, ValueError, IndexError):
            continue
    return sorted(text for text in found if 10 < len(text) < 1000)


def translated_messages(count: int, draw: random.Random) -> list[str]:
    """Up to `count` of each language, and none twice. A message may have several lines."""
    languages = [found for language in LANGUAGES if (found := messages(language))]
    if len(languages) < 5:
        sys.exit(f"{LOCALES} has too few languages; install a package such as iso-codes")
    return [text for found in languages for text in draw.sample(found, min(count, len(found)))]
