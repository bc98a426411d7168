// Where each package manager keeps its registries, in the order in which it reads them.
#include "sandbox/registries.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/toml.h"
#include "sandbox/paths.h"
#include "sandbox/registry_setup.h"

namespace picket::sandbox {
namespace {

std::string FirstOf(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if(values, [](const auto& text) { return !text.empty(); });
  return found == values.end() ? "" : *found;
}

bool IsWebUrl(const std::string& text) {
  return absl::StartsWithIgnoreCase(text, "http://") ||
         absl::StartsWithIgnoreCase(text, "https://");
}

void SetIfAny(RegistrySetup& setup, const std::string& name, const std::string& value) {
  if (!value.empty()) setup.guest().environment[name] = value;
}

// npm.

// Drops quotes or a comment, and expands a ${VARIABLE} at the start. One further on could be a
// token, so it stays: as credentials it is dropped, and in a path it is an error.
std::string NpmValue(const RegistrySetup& setup, std::string value) {
  const std::string quote = value.substr(0, 1);
  value = quote == "\"" || quote == "'"
              ? Between(value, quote, quote)
              : Cat(absl::StripAsciiWhitespace(value.substr(0, value.find_first_of(";#"))));
  const std::string name = value.starts_with("${") ? Between(value, "${", "}") : "";
  return name.empty() ? value : setup.Variable(name) + value.substr(name.size() + 3);
}

absl::StatusOr<Ini> ReadNpmSettings(const RegistrySetup& setup, const std::string& npm_folder) {
  constexpr std::string_view kPrefix = "npm_config_";
  Ini variables;
  for (const auto& [name, value] : setup.host().environment) {
    if (!absl::StartsWithIgnoreCase(name, Absl(kPrefix)) || value.empty()) continue;
    variables[absl::AsciiStrToLower(name.substr(kPrefix.size()))] = value;
  }
  const std::string node = setup.FindProgram("node");
  const std::string prefix = FirstOf({ValueOf({variables.begin(), variables.end()}, "prefix"),
                                      node.empty() ? "" : Parent(Parent(node))});
  const auto chosen = [&](const char* name, const std::string& usual) {
    return variables.contains(name) ? variables[name] : usual;
  };
  Ini values;
  for (const std::string& path :
       {npm_folder.empty() ? "" : Join(npm_folder, "npmrc"), setup.InSystem("etc/npmrc"),
        chosen("globalconfig", prefix.empty() ? "" : Join(prefix, "etc/npmrc")),
        chosen("userconfig", setup.InHome(".npmrc"))}) {
    ReadIni(TRY_STATUS(setup.Read(path)), "=", false, values);
  }
  for (auto& [name, value] : values) value = NpmValue(setup, value);
  variables.merge(values);
  return variables;
}

absl::StatusOr<std::string> NpmDefault(const RegistrySetup& setup, const std::string& npm_folder) {
  for (const char* place : {"node_modules/@npmcli/config/lib/definitions/definitions.js",
                            "lib/utils/config/definitions.js"}) {
    for (const std::string& path : setup.Matches(npm_folder, place)) {
      const std::string definition = Between(TRY_STATUS(setup.Read(path)), "('registry', {", "})");
      if (std::string url = Between(definition, "default: '", "'"); IsWebUrl(url)) return url;
    }
  }
  return setup.NoneFound("npm's settings or its installed files");
}

bool IsNpmScope(const std::string& name) {
  return name.starts_with('@') && name.ends_with(":registry");
}

// A registry on loopback names its files by the address that it knows itself under. npm takes one
// host or "always", which also covers the usual host of lock files, but would send a scope's
// downloads to the wrong registry.
std::string NpmHostToReplace(const Ini& values, const std::string& registry) {
  const auto is_scope = [](const auto& setting) { return IsNpmScope(setting.first); };
  if (std::ranges::none_of(values, is_scope)) return "always";
  const std::string host = Url::Parse(registry).value_or(Url()).host;
  return host.find(':') == host.npos ? host : Cat("[", host, "]");
}

absl::Status AllowNpm(RegistrySetup& setup) {
  const std::string program = setup.FindProgram("npm");
  const std::string folder = program.empty() ? "" : Parent(Parent(program));
  Ini values = TRY_STATUS(ReadNpmSettings(setup, folder));
  if (values["registry"].empty()) values["registry"] = TRY_STATUS(NpmDefault(setup, folder));

  std::string file;
  for (const auto& [name, value] : values) {
    if (name != "registry" && !IsNpmScope(name)) continue;
    const Url url = TRY_STATUS(setup.Allow(name, value));
    if (url.path.find("${") != std::string::npos) {
      return setup.Error(Cat(name, " has a variable in its path, which could be a credential"));
    }
    file += Cat(name, "=", url.Public(), "\n");
    if (name == "registry" && IsLoopbackStandIn(url)) {
      file += Cat("replace-registry-host=", NpmHostToReplace(values, value), "\n");
    }
  }
  const std::string authorities = TRY_STATUS(setup.CopyCertificates(values["cafile"], "npm"));
  if (!authorities.empty()) file += Cat("cafile=", authorities, "\n");
  SetIfAny(setup, "NODE_EXTRA_CA_CERTS",
           TRY_STATUS(setup.CopyCertificates(setup.Variable("NODE_EXTRA_CA_CERTS"), "node")));
  setup.guest().files["/etc/picket/npmrc"] = file;
  setup.guest().environment["NPM_CONFIG_GLOBALCONFIG"] = "/etc/picket/npmrc";
  return absl::OkStatus();
}

// pip.

// By names such as "index-url".
absl::StatusOr<Ini> ReadPipSettings(const RegistrySetup& setup) {
  const std::string chosen = setup.Variable("PIP_CONFIG_FILE");
  std::vector<std::string> paths = {setup.InSystem("etc/xdg/pip/pip.conf"),
                                    setup.InSystem("etc/pip.conf")};
  if (chosen.empty()) paths.push_back(setup.InHome(".pip/pip.conf"));
  paths.push_back(chosen.empty() ? setup.InConfigHome("pip/pip.conf") : chosen);
  if (chosen == "/dev/null") paths.clear();

  Ini sections;
  for (const std::string& path : paths) ReadIni(TRY_STATUS(setup.Read(path)), "=:", true, sections);
  Ini values;
  const auto take = [&](const auto& from, std::string_view prefix) {
    for (const auto& [name, value] : from) {
      if (!name.starts_with(prefix) || value.empty()) continue;
      const std::string key = absl::AsciiStrToLower(name.substr(prefix.size()));
      values[absl::StrReplaceAll(key, {{"_", "-"}})] = Cat(absl::StripAsciiWhitespace(value));
    }
  };
  take(sections, "global.");
  take(sections, "install.");
  take(setup.host().environment, "PIP_");
  return values;
}

struct PipDefault {
  std::string index;
  std::string file_host;
};

absl::StatusOr<PipDefault> FindPipDefault(const RegistrySetup& setup) {
  std::vector<std::string> prefixes = {setup.InSystem("usr"), setup.InSystem("usr/local")};
  for (const char* name : {"pip", "python3"}) {
    const std::string program = setup.FindProgram(name);
    if (!program.empty()) prefixes.push_back(Parent(Parent(program)));
  }
  for (std::string& version : setup.Matches(setup.InHome(".pyenv/versions"), "3*")) {
    prefixes.push_back(std::move(version));
  }
  for (const std::string& prefix : prefixes) {
    for (const std::string& path :
         setup.Matches(prefix, "lib/python3*/*-packages/pip/_internal/models/index.py")) {
      const std::string call = Between(TRY_STATUS(setup.Read(path)), "\nPyPI = PackageIndex(", ")");
      const std::vector<std::string> parts = absl::StrSplit(call, absl::ByAnyChar("'\""));
      if (parts.size() == 5 && IsWebUrl(parts[1])) return PipDefault{parts[1] + "simple", parts[3]};
    }
  }
  return PipDefault{};
}

absl::Status AllowPip(RegistrySetup& setup) {
  Ini values = TRY_STATUS(ReadPipSettings(setup));
  const PipDefault usual = TRY_STATUS(FindPipDefault(setup));
  if (values["index-url"].empty()) values["index-url"] = usual.index;
  if (values["index-url"].empty()) return setup.NoneFound("pip's settings or its installed files");

  std::vector<std::string> trusted = WordsOf(values["trusted-host"]);
  for (const auto& [name, variable] : {std::pair("index-url", "PIP_INDEX_URL"),
                                       std::pair("extra-index-url", "PIP_EXTRA_INDEX_URL"),
                                       std::pair("find-links", "PIP_FIND_LINKS")}) {
    std::vector<std::string> urls;
    for (const std::string& text : WordsOf(values[name])) {
      // A folder of the host is no matter for the network.
      if (text.find("://") == std::string::npos || text.starts_with("file:")) continue;
      const Url url = TRY_STATUS(setup.Allow(name, text));
      urls.push_back(url.Public());
      // pip trusts plain HTTP on loopback, but cannot tell that this is.
      if (IsLoopbackStandIn(url) && url.scheme == "http") trusted.push_back(url.host);
      if (url.host == Url::Parse(usual.index).value_or(Url()).host) {
        TRY_STATUS(setup.Allow("pip's file host", "https://" + usual.file_host));
      }
    }
    SetIfAny(setup, variable, absl::StrJoin(urls, " "));
  }
  if (!setup.guest().environment.contains("PIP_INDEX_URL")) {
    return setup.Error("index-url is not an http or https URL");
  }
  SetIfAny(setup, "PIP_TRUSTED_HOST", absl::StrJoin(trusted, " "));
  const std::string authorities = FirstOf(
      {values["cert"], setup.Variable("REQUESTS_CA_BUNDLE"), setup.Variable("SSL_CERT_FILE")});
  SetIfAny(setup, "PIP_CERT", TRY_STATUS(setup.CopyCertificates(authorities, "pip")));
  return absl::OkStatus();
}

// apt.

// The URL for the guest. Empty for a source that is not on the web, such as a disk.
absl::StatusOr<std::string> AllowAptUri(RegistrySetup& setup, const std::string& file,
                                        std::string uri) {
  constexpr std::string_view kMirrorList = "mirror+file:";
  if (uri.starts_with(kMirrorList)) {
    const std::vector<std::string> mirrors =
        WordsOf(TRY_STATUS(setup.Read(uri.substr(kMirrorList.size()))));
    const auto first = std::ranges::find_if(mirrors, IsWebUrl);
    if (first != mirrors.end()) uri = *first;
  }
  if (!IsWebUrl(uri)) return "";
  return TRY_STATUS(setup.Allow("a source in " + file, uri)).Public();
}

// "deb [OPTIONS] URI SUITE COMPONENT..."
absl::StatusOr<std::string> AllowAptLine(RegistrySetup& setup, const std::string& file,
                                         const std::string& line) {
  std::vector<std::string> words = WordsOf(line.substr(0, line.find('#')));
  if (words.size() < 3) return "";
  size_t uri = 1;
  if (words[1].starts_with('[')) {
    while (uri < words.size() && !words[uri++].ends_with(']')) {
    }
  }
  if (uri >= words.size()) return "";
  words[uri] = TRY_STATUS(AllowAptUri(setup, file, words[uri]));
  return words[uri].empty() ? "" : absl::StrJoin(words, " ") + "\n";
}

// "Name: value" lines, where a value may go on over indented lines.
absl::StatusOr<std::string> AllowAptStanza(RegistrySetup& setup, const std::string& file,
                                           const std::string& stanza) {
  std::vector<std::string> fields;
  for (const absl::string_view line : absl::StrSplit(stanza, '\n', absl::SkipWhitespace())) {
    if (line[0] == '#') continue;
    if (fields.empty() || !absl::ascii_isspace(line[0])) fields.emplace_back();
    fields.back() += Cat(line, "\n");
  }
  std::string copy;
  std::vector<std::string> uris;
  for (const std::string& field : fields) {
    const std::string name = absl::AsciiStrToLower(field.substr(0, field.find(':')));
    const std::vector<std::string> words = WordsOf(field.substr(field.find(':') + 1));
    if (name == "enabled" && !words.empty() &&
        (absl::EqualsIgnoreCase(words[0], "no") || absl::EqualsIgnoreCase(words[0], "false"))) {
      return "";
    }
    if (name == "uris") uris = words;
    if (name != "uris") copy += field;
  }
  std::string allowed;
  for (const std::string& uri : uris) {
    const std::string url = TRY_STATUS(AllowAptUri(setup, file, uri));
    if (!url.empty()) allowed += " " + url;
  }
  return allowed.empty() ? "" : Cat("URIs:", allowed, "\n", copy, "\n");
}

absl::Status AllowApt(RegistrySetup& setup) {
  const std::string folder = setup.InSystem("etc/apt");
  std::string lines;
  for (const char* pattern : {"sources.list", "sources.list.d/*.list"}) {
    for (const std::string& file : setup.Matches(folder, pattern)) {
      const std::vector<std::string> parts = absl::StrSplit(TRY_STATUS(setup.Read(file)), '\n');
      for (const std::string& line : parts) lines += TRY_STATUS(AllowAptLine(setup, file, line));
    }
  }
  std::string stanzas;
  for (const std::string& file : setup.Matches(folder, "sources.list.d/*.sources")) {
    const std::vector<std::string> parts =
        absl::StrSplit(absl::StrReplaceAll(TRY_STATUS(setup.Read(file)), {{"\r", ""}}), "\n\n");
    for (const std::string& part : parts) stanzas += TRY_STATUS(AllowAptStanza(setup, file, part));
  }
  if (lines.empty() && stanzas.empty()) return setup.NoneFound(folder);
  // Another root is another release, whose packages the host's sources would not fit.
  if (!setup.host().grants.rootfs.empty()) return absl::OkStatus();

  GuestSettings& guest = setup.guest();
  // The sandbox has no account for apt to change to.
  guest.files["/etc/apt/apt.conf"] = "APT::Sandbox::User \"root\";\n";
  guest.files["/etc/apt/sources.list"] = lines;
  guest.files["/etc/apt/sources.list.d/host.sources"] = stanzas;
  for (const char* pattern : {"trusted.gpg", "trusted.gpg.d/*.gpg", "trusted.gpg.d/*.asc",
                              "keyrings/*.gpg", "keyrings/*.asc"}) {
    for (const std::string& file : setup.Matches(folder, pattern)) {
      guest.files["/etc/apt" + file.substr(folder.size())] = TRY_STATUS(setup.Read(file));
    }
  }
  guest.directories = {"/etc/apt/apt.conf.d", "/etc/apt/preferences.d", "/var/cache/apt",
                       "/var/cache/apt/archives", "/var/lib/apt/lists"};
  return absl::OkStatus();
}

// cargo.

absl::StatusOr<toml::table> ReadCargoSettings(const RegistrySetup& setup) {
  const std::string home = FirstOf({setup.Variable("CARGO_HOME"), setup.InHome(".cargo")});
  for (const char* name : {"config", "config.toml"}) {
    for (const std::string& path : setup.Matches(home, name)) {
      toml::parse_result parsed = toml::parse(TRY_STATUS(setup.Read(path)));
      if (parsed) return std::move(parsed).table();
      return setup.Error(Cat(path, ":", parsed.error().source().begin.line, " is not valid TOML"));
    }
  }
  return toml::table();
}

absl::StatusOr<std::string> AllowCargoIndex(RegistrySetup& setup, const std::string& name,
                                            const std::string& index) {
  const std::string kind = index.starts_with("sparse+") ? "sparse+" : "";
  const Url url = TRY_STATUS(setup.Allow("the index of " + name, index.substr(kind.size())));
  return Cat("\"", kind, url.Public(), "\"\n");
}

absl::Status AllowCargo(RegistrySetup& setup) {
  const toml::table settings = TRY_STATUS(ReadCargoSettings(setup));
  std::map<std::string, std::string> indexes;
  if (const toml::table* registries = settings["registries"].as_table()) {
    for (const auto& [name, unused] : *registries) {
      indexes[std::string(name.str())] = (*registries)[name]["index"].value_or("");
    }
  }
  // A loop of replacements names nothing.
  std::string source = "crates-io";
  for (int step = 0; step < 16; ++step) {
    source = settings["source"][source]["replace-with"].value_or(source);
  }
  const std::string mirror = FirstOf({settings["source"][source]["registry"].value_or(""),
                                      indexes.contains(source) ? indexes[source] : ""});
  std::string file;
  if (!mirror.empty()) {
    file = Cat("[source.crates-io]\nreplace-with = \"host\"\n[source.host]\nregistry = ",
               TRY_STATUS(AllowCargoIndex(setup, source, mirror)));
  }
  for (const auto& [name, index] : indexes) {
    if (index.find("http") == std::string::npos || name.find_first_of("\"\\\n") != name.npos)
      continue;
    file += Cat("[registries.\"", name,
                "\"]\nindex = ", TRY_STATUS(AllowCargoIndex(setup, name, index)));
  }
  if (file.empty()) return setup.NoneFound("cargo's config.toml");
  const std::string authorities =
      FirstOf({setup.Variable("CARGO_HTTP_CAINFO"), settings["http"]["cainfo"].value_or(""),
               setup.Variable("SSL_CERT_FILE")});
  SetIfAny(setup, "CARGO_HTTP_CAINFO", TRY_STATUS(setup.CopyCertificates(authorities, "cargo")));
  // cargo looks in every folder above the current one.
  setup.guest().files["/.cargo/config.toml"] = file;
  return absl::OkStatus();
}

// go.

absl::StatusOr<Ini> ReadGoSettings(const RegistrySetup& setup) {
  const std::string program = setup.FindProgram("go");
  const std::string root =
      FirstOf({setup.Variable("GOROOT"), program.empty() ? "" : Parent(Parent(program))});
  const std::string user = FirstOf({setup.Variable("GOENV"), setup.InConfigHome("go/env")});
  Ini values;
  ReadIni(TRY_STATUS(setup.Read(root.empty() ? "" : Join(root, "go.env"))), "=", false, values);
  if (user != "off") ReadIni(TRY_STATUS(setup.Read(user)), "=", false, values);
  for (const auto& [name, value] : setup.host().environment) {
    if (name.starts_with("GO") && !value.empty()) values[name] = value;
  }
  return values;
}

// "URL,URL|direct"
absl::StatusOr<std::string> AllowGoProxies(RegistrySetup& setup, std::string_view rest) {
  std::string proxies;
  bool any = false;
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of(",|"), rest.size());
    std::string entry(absl::StripAsciiWhitespace(Absl(rest.substr(0, end))));
    if (!entry.empty() && entry != "direct" && entry != "off" && !entry.starts_with("file:")) {
      const std::string url = entry.find("://") == entry.npos ? "https://" + entry : entry;
      entry = TRY_STATUS(setup.Allow("GOPROXY", url)).Public();
      any = true;
    }
    proxies += Cat(entry, rest.substr(end, 1));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  if (!any) return setup.NoneFound("GOPROXY, go's settings or its installed files");
  return proxies;
}

absl::Status AllowGo(RegistrySetup& setup) {
  Ini values = TRY_STATUS(ReadGoSettings(setup));
  SetIfAny(setup, "GOPROXY", TRY_STATUS(AllowGoProxies(setup, values["GOPROXY"])));
  // "off", or "NAME[+KEY] [URL]".
  std::vector<std::string> checksums = WordsOf(values["GOSUMDB"]);
  if (checksums.size() > 1) {
    checksums[1] = TRY_STATUS(setup.Allow("GOSUMDB", checksums[1])).Public();
  } else if (!checksums.empty() && checksums[0] != "off") {
    TRY_STATUS(setup.Allow("GOSUMDB", "https://" + checksums[0].substr(0, checksums[0].find('+'))));
  }
  SetIfAny(setup, "GOSUMDB", absl::StrJoin(checksums, " "));
  for (const char* name : {"GONOPROXY", "GONOSUMDB", "GOPRIVATE"})
    SetIfAny(setup, name, values[name]);
  SetIfAny(setup, "SSL_CERT_FILE",
           TRY_STATUS(setup.CopyCertificates(setup.Variable("SSL_CERT_FILE"), "go")));
  return absl::OkStatus();
}

}  // namespace

absl::Status AllowRegistry(Registry registry, const HostSettings& host, wire::NetworkPolicy& rules,
                           GuestSettings& guest) {
  const auto run = [&](const char* tool, absl::Status (*allow)(RegistrySetup&)) {
    RegistrySetup setup(tool, host, rules, guest);
    return allow(setup);
  };
  switch (registry) {
    case Registry::kNpm:
      return run("npm", AllowNpm);
    case Registry::kPip:
      return run("pip", AllowPip);
    case Registry::kApt:
      return run("apt", AllowApt);
    case Registry::kCargo:
      return run("cargo", AllowCargo);
    case Registry::kGo:
      break;
  }
  return run("go", AllowGo);
}

}  // namespace picket::sandbox
