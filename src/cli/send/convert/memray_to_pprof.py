"""Reads the Memray capture that the argument names, and writes it to standard output as pprof's profile.proto."""

import re
import subprocess
import sys
from collections.abc import Iterable

NO_MEMRAY = 3
CUT_SHORT = 4

try:
    from memray import AllocationRecord, AllocatorType, FileReader, Metadata
except ImportError:
    sys.exit(NO_MEMRAY)

FREES = {int(AllocatorType.FREE), int(AllocatorType.PYMALLOC_FREE), int(AllocatorType.MUNMAP)}
Frame = tuple[str, str, int]


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def field(number: int, value: "int | bytes") -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


class Profile:
    """A message's fields may come in any order, so each string and frame is written when it is first used."""

    def __init__(self, measures: list[str], has_native_frames: bool) -> None:
        self.measures = measures
        self.has_native_frames = has_native_frames
        self.strings: dict[str, int] = {}
        self.locations: dict[Frame, int] = {}
        self.string("")
        for measure in measures:
            self.write(1, field(1, self.string(f"{measure}_space")) + field(2, self.string("bytes")))
            self.write(1, field(1, self.string(f"{measure}_objects")) + field(2, self.string("count")))
        self.write(14, self.string(f"{measures[0]}_space"))

    def write(self, number: int, value: "int | bytes") -> None:
        sys.stdout.buffer.write(field(number, value))

    def string(self, text: str) -> int:
        if text not in self.strings:
            self.strings[text] = len(self.strings)
            self.write(6, text.encode(errors="replace"))
        return self.strings[text]

    def location(self, frame: Frame) -> int:
        if frame not in self.locations:
            function, file, line = frame
            number = self.locations[frame] = len(self.locations) + 1
            self.write(5, field(1, number) + field(2, self.string(function)) + field(4, self.string(file)))
            self.write(4, field(1, number) + field(4, field(1, number) + field(2, max(line, 0))))
        return self.locations[frame]

    def stack_and_thread(self, record: AllocationRecord) -> bytes:
        frames = record.hybrid_stack_trace() if self.has_native_frames else record.stack_trace()
        stack = b"".join(varint(self.location(frame)) for frame in frames)
        thread = field(1, self.string("thread")) + field(2, self.string(record.thread_name or hex(record.tid)))
        return field(1, stack) + field(3, thread)

    def add(self, measure: str, records: Iterable[AllocationRecord]) -> None:
        """Adds the records up by stack, so that memory grows with the stacks and not with the allocations."""
        samples: dict[tuple[int, int, int, int], tuple[bytes, list[int]]] = {}
        at = 2 * self.measures.index(measure)
        for record in records:
            if record.allocator in FREES:
                continue
            key = (record.tid, record.stack_id, record.native_stack_id, record.native_segment_generation)
            if key not in samples:
                samples[key] = (self.stack_and_thread(record), [0] * 2 * len(self.measures))
            values = samples[key][1]
            values[at] += record.size
            values[at + 1] += record.n_allocations
        for start, values in samples.values():
            self.write(2, start + field(2, b"".join(map(varint, values))))


def parse(path: str) -> "subprocess.Popen[bytes]":
    """Starts `memray parse`, which prints a line for the header and for each record."""
    command = [sys.executable, "-m", "memray", "parse", path]
    return subprocess.Popen(command, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def lacks_trailer(path: str) -> bool:
    """An aggregated capture has no count of its records, but ends in a trailer."""
    with parse(path) as records:
        assert records.stdout is not None
        return not any(line.rstrip() == b"AGGREGATED_TRAILER" for line in records.stdout)


def is_cut_short(path: str, metadata: Metadata) -> bool:
    """Memray writes its count of records into the header when it stops. Only `memray parse` shows that count."""
    with parse(path) as records:
        assert records.stdout is not None
        declared = re.search(rb" n_allocations=(\d+)", records.stdout.readline())
        records.kill()
    if declared is None:
        return False
    # The workers of `--follow-fork` usually leave by `os._exit`, and so never write the count.
    is_worker = path.endswith(f".{metadata.pid}")
    return int(declared[1]) > metadata.total_allocations or (
        int(declared[1]) == 0 and metadata.total_allocations > 0 and not is_worker
    )


def convert(path: str) -> int:
    reader = FileReader(path)
    metadata = reader.metadata
    # `--aggregate` keeps only what was live at the peak and at the end.
    is_aggregated = "AGGREGATED" in repr(getattr(metadata, "file_format", ""))
    profile = Profile(["peak", "leaked"] if is_aggregated else ["peak", "leaked", "alloc"], metadata.has_native_traces)
    start_ms = round(metadata.start_time.timestamp() * 1000)
    end_ms = round(metadata.end_time.timestamp() * 1000)
    profile.write(9, start_ms * 1_000_000)
    # With no duration, `alloc_space` would be taken for a running total.
    profile.write(10, max(end_ms - start_ms, 1) * 1_000_000)
    profile.add("peak", reader.get_high_watermark_allocation_records(merge_threads=False))
    profile.add("leaked", reader.get_leaked_allocation_records(merge_threads=False))
    if is_aggregated:
        return CUT_SHORT if lacks_trailer(path) else 0
    profile.add("alloc", reader.get_allocation_records())
    return CUT_SHORT if is_cut_short(path, metadata) else 0


if __name__ == "__main__":
    try:
        sys.exit(convert(sys.argv[1]))
    except OSError as error:
        sys.exit(str(error))
