"""A file's bytes as text, in a way that gives the same bytes back."""

import codecs
import re
from hashlib import sha256

from msgspec import Struct

from tiller.protocol.errors import ToolError

SAMPLE_BYTES = 1 << 16
_LEGACY = ["cp1252", "gb18030", "cp932", "cp949", "big5hkscs", "euc_jis_2004", "utf-16-le", "utf-16-be", "utf-8"]
_BOMS = {  # UTF-32 first: its mark begins like that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Encoding(Struct, frozen=True):
    name: str = "utf-8"
    bom: bytes = b""

    @property
    def _errors(self) -> str:
        """Bytes that are not valid ride through an edit as lone surrogates."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes, shown_as: str) -> str:
        try:
            text = data[len(self.bom) :].decode(self.name, self._errors)
            if self.name == "utf-8" or self.encode(text, shown_as) == data:
                return text
        except UnicodeDecodeError:
            pass
        raise ToolError(f"{shown_as} is not valid {self.name}, so an edit would change other bytes. It is unchanged.")

    def encode(self, text: str, shown_as: str) -> bytes:
        try:
            return self.bom + text.encode(self.name, self._errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{shown_as} is encoded as {self.name}, which cannot hold {text[error.start]!r}. It is unchanged. "
                "Use an escape or another character, or convert the file with iconv."
            ) from None


def encoding_of(data: bytes) -> Encoding | None:
    """None for binary data. `data` may be only the start of a file."""
    for bom, marked in _BOMS.items():
        if data.startswith(bom):
            return Encoding(marked, bom)
    if b"\0" not in data:
        text = codecs.utf_8_decode(data, "surrogateescape", len(data) < SAMPLE_BYTES)[0]
        valid = len(text.encode(errors="ignore").decode())
        invalid, non_ascii = len(text) - valid, valid - len(text.encode("ascii", "ignore"))
        if invalid <= (non_ascii + 1) // 2:  # a stray byte does not make a file of UTF-8 something else
            return Encoding()
        data = b"\n".join(line for line in data.splitlines() if not line.isascii())  # code would drown the evidence
    import chardet

    # A few accents say too little to choose among all code pages, and Cyrillic comes in whole words.
    likely = [*_LEGACY, "cp1251"] if re.search(rb"[\xc0-\xff]{4}", data) else _LEGACY
    name = chardet.detect(data[:SAMPLE_BYTES], include_encodings=likely)["encoding"]
    if name is None or (b"\0" in data and re.search(r"[\x00-\x08]", data[:1024].decode(name, "ignore"))):
        return None
    name = codecs.lookup(name).name
    # GB 18030 holds every character, and programs that expect GBK would not read the extra ones.
    is_gbk = name == "gb18030" and "\ufffd" not in data.decode("gbk", "replace")[:-1]
    return Encoding("gbk" if is_gbk else name)


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def lines_of(text: str) -> list[str]:
    """Lines with their endings. The last has none, and may be empty."""
    return re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()
