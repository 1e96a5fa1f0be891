#include "clients/kubeconfig.h"

#include <fmt/core.h>

#include <deque>
#include <filesystem>

#include "base/escape.h"
#include "base/file.h"
#include "base/input_limits.h"
#include "base/json.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "base/yaml.h"

namespace unidle {
namespace {

namespace fs = std::filesystem;

// An entry of a kubeconfig, and the folder that its relative paths start from.
struct Entry {
  Json value;
  fs::path folder;

  // Most settings come either inline, under NAME-data, or as a file.
  [[nodiscard]] Result<std::string> Pem(const std::string& name) const {
    if (const std::string_view inline_data = value[name + "-data"].String(); !inline_data.empty()) {
      const auto decoded = DecodeBase64(inline_data);
      if (!decoded) {
        return InputError("the kubeconfig's " + name + "-data is not base64");
      }
      return *decoded;
    }
    return value[name].String().empty() ? std::string()
                                        : ReadWholeFile(folder / value[name].String(), limits::kMarkupBytes);
  }
};

// Several files act as one, in which the first to define something wins.
class Kubeconfig {
 public:
  Status Add(const std::string& path) {
    const std::string text = UNIDLE_TRY(ReadWholeFile(path, limits::kMarkupBytes));
    const std::string json = UNIDLE_TRY(YamlToJson(text, path));
    const Json root = UNIDLE_TRY(parsers_.emplace_back().Parse(json));
    files_.push_back({root, fs::path(path).parent_path()});
    return {};
  }

  [[nodiscard]] bool empty() const { return files_.empty(); }

  [[nodiscard]] std::string CurrentContext() const {
    for (const Entry& file : files_) {
      if (!file.value["current-context"].String().empty()) {
        return file.value["current-context"].Text();
      }
    }
    return {};
  }

  [[nodiscard]] Result<Entry> Find(const std::string& kind, std::string_view name) const {
    for (const Entry& file : files_) {
      for (const Json item : file.value[kind + "s"].Items()) {
        if (item["name"].String() == name) {
          return Entry{item[kind], file.folder};
        }
      }
    }
    return InputError(name.empty() ? "the kubeconfig names no " + kind + "; choose one with --context"
                                   : fmt::format("the kubeconfig has no {} {}", kind, Quoted(name)));
  }

 private:
  std::deque<JsonParser> parsers_;
  std::vector<Entry> files_;
};

std::string ExecInfo(Json exec, const Entry& cluster) {
  std::string about_cluster;
  if (exec["provideClusterInfo"].IsTrue()) {
    about_cluster = fmt::format(R"(,"cluster":{{"server":{},"certificate-authority-data":{}}})",
                                ForJson(cluster.value["server"].String()),
                                ForJson(cluster.value["certificate-authority-data"].String()));
  }
  return fmt::format(
      R"(KUBERNETES_EXEC_INFO={{"apiVersion":{},"kind":"ExecCredential","spec":{{"interactive":false{}}}}})",
      ForJson(exec["apiVersion"].String()), about_cluster);
}

Status RunExecPlugin(const Entry& user, const Entry& cluster, HttpOptions& http) {
  const Json exec = user.value["exec"];
  const std::string program = exec["command"].Text();
  Command command{.arguments = {program.contains('/') ? (user.folder / program).string() : program},
                  .environment = {ExecInfo(exec, cluster)}};
  for (const Json argument : exec["args"].Items()) {
    command.arguments.push_back(argument.Text());
  }
  for (const Json variable : exec["env"].Items()) {
    command.environment.push_back(variable["name"].Text() + "=" + variable["value"].Text());
  }
  const std::string output = UNIDLE_TRY(CaptureText(command));
  JsonParser parser;
  const Json status = parser.Parse(output).value_or(Json())["status"];
  http.bearer_token = status["token"].Text();
  if (status["clientCertificateData"].present()) {
    http.client_certificate_pem = status["clientCertificateData"].Text();
    http.client_key_pem = status["clientKeyData"].Text();
  }
  if (http.bearer_token.empty() && http.client_key_pem.empty()) {
    return ExternalError(program + ", the kubeconfig's exec plugin, gave no credentials");
  }
  return {};
}

Status ReadCredentials(const Entry& user, const Entry& cluster, KubeConnection& connection) {
  HttpOptions& http = connection.http;
  http.client_certificate_pem = UNIDLE_TRY(user.Pem("client-certificate"));
  http.client_key_pem = UNIDLE_TRY(user.Pem("client-key"));
  http.bearer_token = user.value["token"].Text();
  if (http.bearer_token.empty()) {
    http.bearer_token = Trim(UNIDLE_TRY(user.Pem("tokenFile")));
  }
  if (http.bearer_token.empty()) {
    http.bearer_token = user.value["auth-provider"]["config"]["id-token"].Text();
  }
  connection.from_exec_plugin = http.bearer_token.empty() && user.value["exec"].present();
  return connection.from_exec_plugin ? RunExecPlugin(user, cluster, http) : Status();
}

Result<KubeConnection> InCluster() {
  const std::string host = Environment("KUBERNETES_SERVICE_HOST");
  if (host.empty()) {
    return InputError("no kubeconfig was found; give --kubeconfig FILE or set KUBECONFIG");
  }
  const std::string account = "/var/run/secrets/kubernetes.io/serviceaccount/";
  KubeConnection connection{fmt::format("https://{}:{}", host.contains(':') ? "[" + host + "]" : host,
                                        Environment("KUBERNETES_SERVICE_PORT"))};
  connection.http.bearer_token = Trim(UNIDLE_TRY(ReadWholeFile(account + "token", limits::kMib)));
  connection.name_space = Trim(ReadWholeFile(account + "namespace", limits::kMib).value_or(""));
  connection.http.ca_pem = UNIDLE_TRY(ReadWholeFile(account + "ca.crt", limits::kMarkupBytes));
  return connection;
}

Result<KubeConnection> Load(const std::string& path, const std::string& context, bool with_credentials) {
  Kubeconfig config;
  if (!path.empty()) {
    UNIDLE_TRY(config.Add(path));
  } else {
    const std::string list =
        Environment("KUBECONFIG").empty() ? Environment("HOME") + "/.kube/config" : Environment("KUBECONFIG");
    std::error_code ignored;
    for (const std::string_view file : Split(list, ':')) {
      if (fs::exists(file, ignored)) {
        UNIDLE_TRY(config.Add(std::string(file)));
      }
    }
  }
  if (config.empty()) {
    return InCluster();
  }

  const std::string name = context.empty() ? config.CurrentContext() : context;
  const Entry chosen = UNIDLE_TRY(config.Find("context", name));
  const Entry cluster = UNIDLE_TRY(config.Find("cluster", chosen.value["cluster"].String()));
  KubeConnection connection{cluster.value["server"].Text()};
  while (connection.server.ends_with('/')) {
    connection.server.pop_back();
  }
  connection.http.ca_pem = UNIDLE_TRY(cluster.Pem("certificate-authority"));
  connection.name_space = chosen.value["namespace"].Text();
  connection.context = name;
  connection.http.verify_server = !cluster.value["insecure-skip-tls-verify"].IsTrue();
  connection.http.server_name = cluster.value["tls-server-name"].Text();
  connection.http.proxy_url = cluster.value["proxy-url"].Text();
  if (with_credentials && !chosen.value["user"].String().empty()) {
    const Entry user = UNIDLE_TRY(config.Find("user", chosen.value["user"].String()));
    UNIDLE_TRY(ReadCredentials(user, cluster, connection));
  }
  return connection;
}

}  // namespace

Result<KubeConnection> LoadKubeConnection(const std::string& path, const std::string& context) {
  return Load(path, context, true);
}

Result<KubeConnection> FindKubeCluster(const std::string& path, const std::string& context) {
  return Load(path, context, false);
}

}  // namespace unidle
