// Trees of files from outside or from a sandbox: tar files, images and streams of entries.

#include <fcntl.h>
#include <unistd.h>

#include <numeric>

#include "absl/strings/str_format.h"
#include "archive/image.h"
#include "archive/tar.h"
#include "base/status.h"
#include "base/strings.h"
#include "tests/fuzz/canary.h"
#include "tests/fuzz/target.h"
#include "tests/support/must.h"
#include "transfer/tree_writer.h"

namespace picket::fuzz {
namespace {

using test::Must;
using wire::FileEntry;

constexpr uint64_t kMostUnpacked = 1 << 20;

// Entries, each with its content, that try the usual ways out.
std::string SampleEntries() {
  std::string pieces;
  const auto add = [&pieces](const char* path, mode_t mode, const std::string& text = "") {
    FileEntry entry;
    entry.set_path(path);
    entry.set_mode(mode);
    if (S_ISLNK(mode)) entry.set_target(text);
    if (mode == S_IFREG) entry.set_same_as(text);
    pieces += Piece(entry.SerializeAsString()) + Piece(text);
  };
  add("d", S_IFDIR | 0755);
  add("d/file", S_IFREG | 04644, "content");
  add("d/twin", S_IFREG, "d/file");
  add("d/fifo", S_IFIFO | 0600);
  add("up", S_IFLNK | 0777, "../canary");
  add("out", S_IFLNK | 0777, Canary::Path());
  add("d/.wh.file", S_IFREG | 0600);
  add("up/.wh..wh..opq", S_IFREG | 0600);
  add("out/file", S_IFREG | 0600, "content");
  return pieces;
}

template <typename Add>
void ForEachEntry(std::string_view pieces, Add add) {
  for (Input input(pieces); !input.empty();) {
    auto entry = input.TakeMessage<FileEntry>();
    std::string_view content = input.TakePiece();
    entry.set_size(transfer::HasContent(entry) ? content.size() : 0);
    add(entry, [&content] { return std::exchange(content, {}); });
  }
}

std::string TarOf(std::string_view pieces) {
  const OwnedFd file = Must(MemoryFile(""));
  archives::TarWriter tar = archives::TarWriter::Open(file.get(), "sample").value();
  ForEachEntry(pieces, [&tar](FileEntry entry, const transfer::Source& content) {
    // What the writer is given comes from the host's own files.
    entry.set_path(Cat("./", entry.path()));
    tar.Add(entry, content).IgnoreError();
  });
  tar.Finish().IgnoreError();
  lseek(file.get(), 0, SEEK_SET);
  return Must(ReadAll(file.get(), SIZE_MAX));
}

// Or nearly every mutation of a header would end at its checksum.
std::string WithTarChecksums(std::string tar) {
  constexpr size_t kBlock = 512;
  constexpr size_t kChecksumAt = 148;
  constexpr size_t kMagicAt = 257;
  for (size_t at = 0; at + kBlock <= tar.size(); at += kBlock) {
    if (tar.compare(at + kMagicAt, 5, "ustar") != 0) continue;
    tar.replace(at + kChecksumAt, 8, 8, ' ');
    const auto* block = reinterpret_cast<const uint8_t*>(&tar[at]);
    tar.replace(at + kChecksumAt, 6,
                absl::StrFormat("%06o", std::reduce(block, block + kBlock, 0)));
  }
  return tar;
}

void UnpackTar(std::string_view bytes) {
  const Canary canary;
  const test::Scratch folder;
  const OwnedFd root = OpenScratch(folder);
  const OwnedFd file = Must(MemoryFile(WithTarChecksums(std::string(bytes))));
  lseek(file.get(), 0, SEEK_SET);
  const auto unpack = [&]() -> absl::Status {
    archives::TarReader tar = TRY_STATUS(archives::TarReader::Open(file.get(), "input"));
    transfer::TreeWriter writer(root.get(), {.as_root = true, .max_bytes = kMostUnpacked});
    while (const std::optional<FileEntry> entry = TRY_STATUS(tar.Next())) {
      TRY_STATUS(writer.Add(*entry, tar.Content()));
    }
    return writer.Finish();
  };
  unpack().IgnoreError();
}

Seeds SampleTars() {
  std::string tar = TarOf(SampleEntries());
  tar.resize((tar.find_last_not_of('\0') / 512 + 1) * 512);
  return {tar, tar.substr(0, 1536)};
}

// A manifest and a configuration, and the entries of two layers.
void UnpackImageParts(std::string_view bytes) {
  const Canary canary;
  const test::Scratch parts;
  const test::Scratch root;
  Input input(bytes);
  parts.Write(input.Take<uint8_t>() % 2 == 0 ? "manifest.json" : "index.json", input.TakePiece());
  const std::string_view config = input.TakePiece();
  sandbox::SnapshotInfo::FromJson(config, "input").IgnoreError();
  parts.Write("blobs/c", config);
  parts.Write("blobs/1", TarOf(input.TakePiece()));
  parts.Write("blobs/2", TarOf(input.TakeRest()));
  sandbox::SnapshotInfo info;
  archives::UnpackImage(OpenScratch(parts).get(), OpenScratch(root).get(), info).IgnoreError();
}

Seeds SampleImages() {
  const std::string config = Piece(R"({"architecture":"amd64","config":{"Env":["A=b"]}})");
  const std::string layers = Piece(SampleEntries()) + SampleEntries();
  return {
      Byte(0) + Piece(R"([{"Config":"blobs/c","Layers":["blobs/1","blobs/2"]}])") + config + layers,
      Byte(1) + Piece(R"({"config":{"digest":"c"},"layers":[{"digest":"1"}]})") + config + layers,
      Byte(1) + Piece(R"({"manifests":[{"digest":"c","platform":{"os":"linux"}}]})") +
          Piece(sandbox::SnapshotInfo{.secrets = {"A"}, .environment = {{"A", "b"}}}.ToJson())};
}

// What `picket cp` takes out of a sandbox.
void UnpackStream(std::string_view bytes) {
  const Canary canary;
  const test::Scratch folder;
  const OwnedFd root = OpenScratch(folder);
  transfer::EntryReader reader([&bytes] { return std::exchange(bytes, {}); });
  transfer::TreeWriter(root.get(), {.max_bytes = kMostUnpacked}).AddAll(reader).IgnoreError();
  RequireNoSetId(folder);
}

Seeds SampleEntryStreams() {
  std::string stream;
  const transfer::Sink sink = [&stream](std::string_view piece) {
    stream += piece;
    return absl::OkStatus();
  };
  ForEachEntry(SampleEntries(), [&](const FileEntry& entry, const transfer::Source& content) {
    transfer::WriteEntry(sink, entry).IgnoreError();
    if (transfer::HasContent(entry)) transfer::Copy(content, sink).IgnoreError();
  });
  transfer::WriteEnd(sink).IgnoreError();
  return {stream};
}

const Target kArchives("archives",
                       {{UnpackTar, SampleTars},
                        {UnpackImageParts, SampleImages},
                        {UnpackStream, SampleEntryStreams}},
                       500);

}  // namespace
}  // namespace picket::fuzz
