#include "archive/image.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <openssl/evp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "archive/tar.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/remove_tree.h"
#include "transfer/tree_writer.h"

namespace picket::archives {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDocument = size_t{16} << 20;
constexpr int kMaxIndexDepth = 4;
constexpr std::string_view kBlobs = "blobs/sha256/";
constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";

// Paths in the archive.
struct Manifest {
  std::string config;
  std::vector<std::string> layers;
};

absl::Status CheckDigest(int file, const std::string& path) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(hash.get(), EVP_sha256());
  TRY_STATUS(transfer::Copy(transfer::ReadFrom(file, path), [&](std::string_view piece) {
    EVP_DigestUpdate(hash.get(), piece.data(), piece.size());
    return absl::OkStatus();
  }));
  std::string digest(EVP_MD_size(EVP_sha256()), '\0');
  EVP_DigestFinal(hash.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  lseek(file, 0, SEEK_SET);
  if (path == Cat(kBlobs, absl::BytesToHexString(digest))) return absl::OkStatus();
  return absl::DataLossError(Cat("the image is damaged: ", path, " does not have that digest"));
}

// Docker links the layers that an image has twice.
absl::StatusOr<OwnedFd> OpenPart(int files, const std::string& path) {
  const open_how how{.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  OwnedFd file =
      TRY_STATUS(Explain(Own(syscall(SYS_openat2, files, path.c_str(), &how, sizeof how)),
                         Cat("the image lacks ", path)));
  if (path.starts_with(kBlobs)) TRY_STATUS(CheckDigest(file.get(), path));
  return file;
}

absl::StatusOr<Json> ReadDocument(int files, const std::string& path) {
  const OwnedFd file = TRY_STATUS(OpenPart(files, path));
  return Json::parse(TRY_STATUS(Explain(ReadAll(file.get(), kMaxDocument), "cannot read " + path)));
}

std::string BlobOf(const Json& descriptor) {
  std::string digest = descriptor.at("digest");
  std::ranges::replace(digest, ':', '/');
  return "blobs/" + digest;
}

absl::Status NotOneImage(size_t count) {
  return absl::InvalidArgumentError(
      Cat("the archive has ", count, " images for Linux on x86-64, and must have exactly one"));
}

absl::StatusOr<Manifest> ReadOciManifest(int files) {
  Json document = TRY_STATUS(ReadDocument(files, "index.json"));
  for (int depth = 0; depth < kMaxIndexDepth && document.contains("manifests"); ++depth) {
    std::set<std::string> fitting;
    for (const Json& one : document.at("manifests")) {
      const Json platform = one.value("platform", Json::object());
      if (platform.value("os", "linux") == "linux" &&
          platform.value("architecture", "amd64") == "amd64") {
        fitting.insert(BlobOf(one));
      }
    }
    if (fitting.size() != 1) return NotOneImage(fitting.size());
    document = TRY_STATUS(ReadDocument(files, *fitting.begin()));
  }
  Manifest manifest{BlobOf(document.at("config"))};
  for (const Json& layer : document.at("layers")) manifest.layers.push_back(BlobOf(layer));
  return manifest;
}

absl::StatusOr<Manifest> ReadManifest(int files) {
  const auto has = [files](const char* name) {
    return faccessat(files, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  };
  if (has("manifest.json")) {
    const Json images = TRY_STATUS(ReadDocument(files, "manifest.json"));
    if (images.size() != 1) return NotOneImage(images.size());
    return Manifest{images.at(0).at("Config"), images.at(0).at("Layers")};
  }
  if (has("index.json")) return ReadOciManifest(files);
  return absl::InvalidArgumentError(
      "the archive is neither an exported snapshot nor an image: it has no manifest.json or "
      "index.json. For a plain root file system, unpack it and use --rootfs");
}

std::string_view LastName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Result<> WhiteOut(const transfer::TreeWriter::Place& place) {
  std::vector<DirectoryEntry> doomed = {{place.name.substr(kWhiteout.size())}};
  if (place.name == kOpaque) doomed = TRY(ListDirectory(place.parent.get()));
  for (const DirectoryEntry& one : doomed) {
    if (one.name.empty() || one.name == "." || one.name == "..") return Errno{EINVAL};
    TRY(sandbox::RemoveTree(place.parent.get(), one.name));
  }
  return Ok{};
}

// Whiteouts are for the layers beneath, wherever they stand in their own, so they come first.
absl::Status AddLayer(int file, const std::string& name, transfer::TreeWriter& writer) {
  for (const bool whiteouts : {true, false}) {
    lseek(file, 0, SEEK_SET);
    TarReader tar = TRY_STATUS(TarReader::Open(file, "the layer " + name));
    while (const std::optional<wire::FileEntry> entry = TRY_STATUS(tar.Next())) {
      if (whiteouts && S_ISDIR(entry->mode())) {
        // It replaces a symlink of that name, through which a whiteout must not reach.
        if (const auto place = writer.Reach(entry->path()); place.ok())
          unlinkat(place->parent.get(), place->name.c_str(), 0);
      }
      if (LastName(entry->path()).starts_with(kWhiteout) != whiteouts) continue;
      const std::string what = "cannot unpack " + entry->path();
      const absl::StatusOr<transfer::TreeWriter::Place> place = writer.Reach(entry->path());
      if (whiteouts) {
        if (place.ok()) TRY_STATUS(Explain(WhiteOut(*place), what));
        continue;
      }
      if (place.ok() && !S_ISDIR(entry->mode()) && !entry->path().empty()) {
        TRY_STATUS(Explain(sandbox::RemoveTree(place->parent.get(), place->name), what));
      }
      TRY_STATUS(writer.Add(*entry, tar.Content()));
    }
  }
  return absl::OkStatus();
}

absl::Status UnpackParts(int files, int root, sandbox::SnapshotInfo& info) {
  const Manifest manifest = TRY_STATUS(ReadManifest(files));
  Json config = TRY_STATUS(ReadDocument(files, manifest.config));
  if (const std::string kind = config.value("architecture", "amd64"); kind != "amd64") {
    return absl::InvalidArgumentError(Cat("the image is for ", kind, ", not x86-64"));
  }
  for (const Json& item : config["config"]["Env"]) {
    const std::string variable = item;
    const size_t equals = variable.find('=');
    if (equals != std::string::npos)
      info.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  transfer::TreeWriter writer(root, {.as_root = true});
  for (const std::string& layer : manifest.layers) {
    TRY_STATUS(AddLayer(TRY_STATUS(OpenPart(files, layer)).get(), layer, writer));
  }
  info.bytes = writer.bytes();
  return writer.Finish();
}

}  // namespace

absl::Status UnpackImage(int files, int root, sandbox::SnapshotInfo& info) {
  try {
    return UnpackParts(files, root, info);
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(
        Cat("the image's manifest or configuration is malformed: ", error.what()));
  }
}

}  // namespace picket::archives
