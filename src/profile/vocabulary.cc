#include "profile/vocabulary.h"

#include "base/text.h"
#include "model/python_frame.h"

namespace unidle::profile {
namespace {

// The name up to its template arguments, which may name anything.
std::string_view Stem(std::string_view name) { return name.substr(0, name.find('<')); }

bool IsCollective(std::string_view lower) {
  const std::string_view stem = Stem(lower);
  return ContainsAny(stem, {"nccl", "rccl", "hccl", "msccl", "nvshmem", "all_reduce", "allreduce", "all_gather",
                            "allgather", "reduce_scatter", "reducescatter", "all_to_all", "alltoall",
                            "cross_device_reduce", "deep_ep::", "userbuffers"}) &&
         !stem.contains("triton_");  // Inductor names a kernel after the operators near it.
}

// AMD's Tensile: "Cijk_Alik_Bljk_SB_...", where the fourth word starts with the operands' type.
Arithmetic OfTensile(std::string_view name) {
  const std::vector<std::string_view> words = Split(name.substr(0, 40), '_');
  const std::string_view type = words.size() > 3 ? words[3] : "";
  if (type.starts_with('D')) {
    return Arithmetic::kFp64;
  }
  return type.starts_with('S') && !name.contains("_MX_") ? Arithmetic::kFp32 : Arithmetic::kTensor;
}

Arithmetic OfMatrixKernel(std::string_view lower) {
  if (ContainsAny(lower, {"dgemm", "zgemm", "d884", "d1688", "f64", "<double", ", double,"})) {
    return Arithmetic::kFp64;
  }
  if (ContainsAny(lower, {"ffma", "simt"})) {
    return ContainsAny(lower, {"bf16", "f16", "hgemm"}) ? Arithmetic::kUnknown : Arithmetic::kFp32;
  }
  if (ContainsAny(lower, {"tensorop", "wmma", "hmma", "gmma", "xmma", "s884", "h884", "s1688", "h1688", "16816", "tf32",
                          "nvjet", "e4m3", "e5m2", "e2m1", "xdl", "mfma", "flash", "fmha"})) {
    return Arithmetic::kTensor;
  }
  if (ContainsAny(lower, {"half", "bf16", "bfloat16", "fp16"})) {
    return Arithmetic::kUnknown;
  }
  return ContainsAny(lower, {"sgemm", "scudnn", "cgemm", "<float", "fp32"}) ? Arithmetic::kFp32 : Arithmetic::kUnknown;
}

}  // namespace

KernelTraits TraitsOfKernel(std::string_view name) {
  const std::string lower = Lower(name);
  if (IsCollective(lower)) {
    return {.is_collective = true};
  }
  if (name.starts_with("Cijk_")) {
    return {.is_matrix = true, .arithmetic = OfTensile(name)};
  }
  if (!lower.contains("at::native") &&
      (ContainsAny(lower,
                   {"gemm", "scudnn", "884cudnn", "1688cudnn", "xmma", "nvjet", "flash_fwd", "flash_bwd", "fmha"}) ||
       ContainsAny(Stem(lower), {"grad_engine", "grad2d", "wgrad_alg", "convolve", "conv2d", "attn", "attention",
                                 "matmul", "triton_tem_", "bmm_", "sdpa"}))) {
    // Inductor's pointwise and reduction kernels carry the names of the operators that they were fused from.
    if (!lower.starts_with("triton_") || lower.starts_with("triton_tem_")) {
      return {.is_matrix = true, .arithmetic = OfMatrixKernel(lower)};
    }
  }
  // Kernels for floats take scalars such as epsilon as doubles, so a double counts only as the first type named.
  const std::size_t at = lower.find("<double");
  const bool fp64 = at != std::string::npos && !ContainsAny(std::string_view(lower).substr(0, at), {"float", "half"});
  return {.arithmetic = fp64 ? Arithmetic::kFp64 : Arithmetic::kUnknown};
}

CallKind KindOfCall(std::string_view name) {
  if (name.contains("Synchronize")) {
    return CallKind::kSynchronize;
  }
  if (name.contains("Memcpy")) {
    return CallKind::kCopy;
  }
  if (ContainsAny(name, {"Launch", "Memset"})) {
    return CallKind::kLaunch;
  }
  return ContainsAny(name, {"Malloc", "Free", "MemAlloc", "HostAlloc", "HostRegister", "HostUnregister", "MemCreate",
                            "MemMap", "MemUnmap", "MemRelease", "MemSetAccess"})
             ? CallKind::kAllocate
             : CallKind::kOther;
}

std::optional<Cause> CauseOfOperator(std::string_view name) {
  if (name.starts_with("aten::")) {
    return name.ends_with("pin_memory") ? std::optional(Cause::kCopyCall) : std::nullopt;
  }
  if (name.starts_with("c10d::") || name.starts_with("_c10d_functional::") || name == "record_param_comms") {
    return Cause::kCollectiveCall;
  }
  // Backward nodes and compiled regions are named after anything, but a few annotations are written as operators.
  return ContainsAny(name, {"Backward", "::", "Function"}) ? std::nullopt : CauseOfAnnotation(name);
}

std::optional<Cause> CauseOfAnnotation(std::string_view name) {
  if (name.starts_with("nccl") || name.starts_with("gloo:") || name.starts_with("mpi:") || name.starts_with("ucc:")) {
    return Cause::kCollectiveCall;
  }
  const std::string word = Squash(name);
  if (ContainsAny(word, {"dataloader", "dataloading", "datapipe", "getbatch", "nextbatch", "fetchbatch", "loadbatch",
                         "batchgenerator"}) ||
      IsOneOf(word, {"data", "dataload", "loaddata", "loader"})) {
    return Cause::kDataLoader;
  }
  // Activation checkpointing shares the word, and saves nothing to disk.
  if (word.starts_with("torchsave") || word.starts_with("savepretrained") ||
      (ContainsAny(word, {"checkpoint", "ckpt"}) &&
       !ContainsAny(word, {"activation", "gradient", "recomput", "function", "forward", "backward", "wrapper", "load",
                           "utilscheckpoint"}))) {
    return Cause::kCheckpoint;
  }
  if (name.contains("(dynamo_timed)") || name.starts_with("_compile.") || name.starts_with("CachingAutotuner")) {
    return Cause::kWarmUp;
  }
  return std::nullopt;
}

std::optional<Cause> CauseOfFrame(std::string_view name) {
  switch (RoleOfFrame(name)) {
    case FrameRole::kLoader:
      return Cause::kDataLoader;
    case FrameRole::kSave:
      return Cause::kCheckpoint;
    case FrameRole::kCompile:
      return Cause::kWarmUp;
    default:
      return std::nullopt;
  }
}

std::optional<Cause> CauseOfOverhead(std::string_view name) {
  const std::string lower = Lower(name);
  // A full command buffer means that the host is ahead.
  if (lower.contains("command buffer")) {
    return std::nullopt;
  }
  return ContainsAny(lower, {"loading", "compil", "jit"}) ? Cause::kWarmUp : Cause::kProfiler;
}

bool Computes(std::string_view name) {
  if (!name.starts_with("aten::") && !name.starts_with("torchvision::")) {
    return false;
  }
  return !ContainsAny(name, {"empty", "view", "strided", "reshape", "transpose", "squeeze", "flatten", "expand",
                             "detach", "record_stream", "resize", "is_", "scalar", "result_type", "alias", "lift"}) &&
         !IsOneOf(name.substr(6), {"t", "item", "slice", "select", "narrow", "permute", "split", "split_with_sizes",
                                   "chunk", "unbind", "set_", "size", "stride"});
}

std::string ShortKernelName(std::string_view name) {
  std::string text(name.starts_with("void ") ? name.substr(5) : name);
  for (const std::string_view noise : {"(anonymous namespace)::", "at::native::", "at::cuda::", "c10::"}) {
    for (std::size_t at = text.find(noise); at != std::string::npos; at = text.find(noise, at)) {
      text.erase(at, noise.size());
    }
  }
  int depth = 0;
  for (std::size_t i = 1; i < text.size(); ++i) {
    depth += text[i] == '<' ? 1 : (text[i] == '>' ? -1 : 0);
    if (text[i] == '(' && depth == 0 && text[i - 1] != ' ') {
      text.resize(i);
    }
  }
  return text;
}

}  // namespace unidle::profile
