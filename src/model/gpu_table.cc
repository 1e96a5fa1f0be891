#include "model/gpu_models.h"

namespace unidle {

// Each row names the maker's document that its sizes, peaks and power come from; no peak counts sparsity.
// The sustained share is from the matmul measurements in Stas Bekman's "Machine Learning Engineering" for the A100 SXM
// and PCIe 80GB, H100 SXM, H200, B200, B300, MI300X and MI325X, and from github.com/mag-/gpu_benchmark for the
// H100 PCIe. For the others it is an estimate: about half for cards of 70 W, and nearly all for GeForce cards, whose
// 32-bit sums run at half rate.
const std::vector<GpuModel>& BundledGpus() {
  using enum Architecture;
  static const std::vector<GpuModel> models = {
      {"GB200", "gb200", "", kBlackwell, 186, 189471, 152, 80, 2500, 0.66, 8000, 900, 72, 5, 1200, 7.0, false, "NVIDIA GB200 NVL72 datasheet"},
      {"B300", "b300", "", kBlackwell, 270, 275040, 148, 75, 2250, 0.67, 8000, 900, 8, 5, 1100, 6.5, true, "NVIDIA Blackwell Ultra datasheet"},
      {"B200", "b200", "", kBlackwell, 180, 183359, 148, 75, 2250, 0.64, 8000, 900, 8, 5, 1000, 5.5, true, "NVIDIA HGX B200 datasheet"},
      {"GH200", "gh200", "", kHopper, 96, 97871, 132, 67, 989, 0.79, 4000, 0, 0, 5, 700, 3.5, false, "NVIDIA GH200 Grace Hopper datasheet"},
      {"H200 SXM", "h200", "sxm", kHopper, 141, 143771, 132, 67, 989, 0.76, 4800, 450, 8, 5, 700, 3.5, true, "NVIDIA H200 datasheet"},
      {"H200 NVL", "h200", "nvl", kHopper, 141, 143771, 132, 60, 835, 0.8, 4800, 450, 4, 5, 600, 3.3, false, "NVIDIA H200 datasheet"},
      {"H100 SXM", "h100", "sxm", kHopper, 80, 81559, 132, 67, 989, 0.79, 3350, 450, 8, 5, 700, 3.0, true, "NVIDIA H100 datasheet"},
      {"H100 PCIe", "h100", "pcie", kHopper, 80, 81559, 114, 51, 756, 0.66, 2000, 0, 0, 5, 350, 2.5, true, "NVIDIA H100 datasheet"},
      {"H100 NVL", "h100", "nvl", kHopper, 94, 95830, 132, 60, 835, 0.66, 3900, 300, 2, 5, 400, 2.9, false, "NVIDIA H100 datasheet"},
      {"H800 SXM", "h800", "sxm", kHopper, 80, 81559, 132, 67, 989, 0.79, 3350, 200, 8, 5, 700, 2.5, false, "NVIDIA H800 datasheet"},
      {"H800 PCIe", "h800", "pcie", kHopper, 80, 81559, 114, 51, 756, 0.66, 2000, 0, 0, 5, 350, 2.2, false, "NVIDIA H800 datasheet"},
      {"H20", "h20", "", kHopper, 96, 97871, 78, 44, 148, 0.92, 4000, 450, 8, 5, 400, 1.5, false, "NVIDIA HGX H20 specifications, as reported"},
      {"A100 SXM 40GB", "a100", "sxm", kAmpere, 40, 40960, 108, 19.5, 312, 0.87, 1555, 300, 8, 4, 400, 1.8, true, "NVIDIA A100 datasheet"},
      {"A100 SXM 80GB", "a100", "sxm", kAmpere, 80, 81920, 108, 19.5, 312, 0.87, 2039, 300, 8, 4, 400, 2.0, true, "NVIDIA A100 datasheet"},
      {"A100 PCIe 40GB", "a100", "pcie", kAmpere, 40, 40960, 108, 19.5, 312, 0.75, 1555, 0, 0, 4, 250, 1.5, false, "NVIDIA A100 datasheet"},
      {"A100 PCIe 80GB", "a100", "pcie", kAmpere, 80, 81920, 108, 19.5, 312, 0.83, 1935, 0, 0, 4, 300, 1.7, true, "NVIDIA A100 datasheet"},
      {"A800 PCIe 40GB", "a800", "pcie", kAmpere, 40, 40960, 108, 19.5, 312, 0.75, 1555, 0, 0, 4, 240, 1.6, false, "NVIDIA A800 datasheet"},
      {"A800 SXM 80GB", "a800", "sxm", kAmpere, 80, 81920, 108, 19.5, 312, 0.87, 2039, 200, 8, 4, 400, 1.8, false, "NVIDIA A800 datasheet"},
      {"A800 PCIe 80GB", "a800", "pcie", kAmpere, 80, 81920, 108, 19.5, 312, 0.83, 1935, 0, 0, 4, 300, 1.6, false, "NVIDIA A800 datasheet"},
      {"L40S", "l40s", "", kAda, 48, 46068, 142, 91.6, 362, 0.6, 864, 0, 0, 4, 350, 1.4, true, "NVIDIA L40S datasheet"},
      {"L40", "l40", "", kAda, 48, 46068, 142, 90.5, 181, 0.65, 864, 0, 0, 4, 300, 1.1, false, "NVIDIA L40 datasheet"},
      {"L4", "l4", "", kAda, 24, 23034, 58, 30.3, 121, 0.47, 300, 0, 0, 4, 72, 0.7, true, "NVIDIA L4 datasheet"},
      {"A40", "a40", "", kAmpere, 48, 46068, 84, 37.4, 150, 0.75, 696, 0, 0, 4, 300, 0.9, true, "NVIDIA A40 datasheet"},
      {"A30", "a30", "", kAmpere, 24, 24576, 56, 10.3, 165, 0.75, 933, 0, 0, 4, 165, 0.8, false, "NVIDIA A30 datasheet"},
      {"A16", "a16", "", kAmpere, 16, 15356, 10, 4.5, 17.9, 0.8, 200, 0, 0, 4, 62, 0.4, false, "NVIDIA A16 datasheet"},
      {"A10G", "a10g", "", kAmpere, 24, 23028, 80, 35, 70, 0.88, 600, 0, 0, 4, 150, 0.9, true, "NVIDIA A10G datasheet"},
      {"A10", "a10", "", kAmpere, 24, 23028, 72, 31.2, 125, 0.6, 600, 0, 0, 4, 150, 0.9, true, "NVIDIA A10 datasheet"},
      {"RTX PRO 6000", "rtxpro6000", "", kBlackwell, 96, 97887, 188, 120, 500, 0.75, 1597, 0, 0, 5, 600, 2.0, true, "NVIDIA RTX PRO 6000 Server Edition datasheet"},
      {"RTX 6000 Ada", "6000ada", "", kAda, 48, 49140, 142, 91.1, 364, 0.55, 960, 0, 0, 4, 300, 1.0, true, "NVIDIA RTX 6000 Ada datasheet"},
      {"RTX A6000", "a6000", "", kAmpere, 48, 49140, 84, 38.7, 155, 0.75, 768, 0, 0, 4, 300, 0.8, true, "NVIDIA RTX A6000 datasheet"},
      {"RTX A5000", "a5000", "", kAmpere, 24, 24564, 64, 27.8, 111, 0.8, 768, 0, 0, 4, 230, 0.4, false, "NVIDIA RTX A5000 datasheet"},
      {"RTX A4000", "a4000", "", kAmpere, 16, 16376, 48, 19.2, 76.7, 0.8, 448, 0, 0, 4, 140, 0.25, false, "NVIDIA RTX A4000 datasheet"},
      {"V100S", "v100s", "", kVolta, 32, 32768, 80, 16.4, 130, 0.75, 1134, 0, 0, 3, 250, 0.8, false, "NVIDIA V100 datasheet"},
      {"V100 SXM 16GB", "v100", "sxm", kVolta, 16, 16384, 80, 15.7, 125, 0.8, 900, 150, 8, 3, 300, 0.8, false, "NVIDIA V100 datasheet"},
      {"V100 SXM 32GB", "v100", "sxm", kVolta, 32, 32768, 80, 15.7, 125, 0.8, 900, 150, 8, 3, 300, 0.9, true, "NVIDIA V100 datasheet"},
      {"V100 PCIe 16GB", "v100", "pcie", kVolta, 16, 16384, 80, 14, 112, 0.8, 900, 0, 0, 3, 250, 0.7, false, "NVIDIA V100 datasheet"},
      {"V100 PCIe 32GB", "v100", "pcie", kVolta, 32, 32768, 80, 14, 112, 0.8, 900, 0, 0, 3, 250, 0.8, false, "NVIDIA V100 datasheet"},
      {"P100 16GB", "p100", "", kPascal, 16, 16384, 56, 9.3, 9.3, 0.9, 732, 0, 0, 3, 250, 0.5, false, "NVIDIA P100 datasheet"},
      {"P100 12GB", "p100", "", kPascal, 12, 12288, 56, 9.3, 9.3, 0.9, 549, 0, 0, 3, 250, 0.5, false, "NVIDIA P100 datasheet"},
      {"P4", "p4", "", kPascal, 8, 7680, 20, 5.5, 5.5, 0.75, 192, 0, 0, 3, 75, 0.3, false, "NVIDIA P4 datasheet"},
      {"T4", "t4", "", kTuring, 16, 15360, 40, 8.1, 65, 0.47, 320, 0, 0, 3, 70, 0.4, true, "NVIDIA T4 datasheet"},
      {"Quadro RTX 8000", "rtx8000", "", kTuring, 48, 46080, 72, 16.3, 130, 0.65, 672, 0, 0, 3, 260, 0.6, false, "NVIDIA Turing whitepaper"},
      {"Quadro RTX 6000", "rtx6000", "", kTuring, 24, 23040, 72, 16.3, 130, 0.65, 672, 0, 0, 3, 260, 0.5, false, "NVIDIA Turing whitepaper"},
      {"RTX 5090", "5090", "", kBlackwell, 32, 32607, 170, 104.8, 209.5, 0.95, 1792, 0, 0, 5, 575, 0.8, true, "NVIDIA RTX Blackwell whitepaper"},
      {"RTX 5080", "5080", "", kBlackwell, 16, 16303, 84, 56.3, 112.6, 0.95, 960, 0, 0, 5, 360, 0.45, false, "NVIDIA RTX Blackwell whitepaper"},
      {"RTX 4090", "4090", "", kAda, 24, 24564, 128, 82.6, 165, 0.95, 1008, 0, 0, 4, 450, 0.5, true, "NVIDIA Ada whitepaper"},
      {"RTX 4080", "4080", "", kAda, 16, 16376, 76, 48.7, 97.5, 0.95, 717, 0, 0, 4, 320, 0.35, false, "NVIDIA Ada whitepaper"},
      {"RTX 4070", "4070", "", kAda, 12, 12282, 46, 29.1, 58.3, 0.95, 504, 0, 0, 4, 200, 0.2, false, "NVIDIA Ada whitepaper"},
      {"RTX 3090", "3090", "", kAmpere, 24, 24576, 82, 35.6, 71, 0.95, 936, 0, 0, 4, 350, 0.3, true, "NVIDIA GA102 whitepaper"},
      {"RTX 3090 Ti", "3090", "ti", kAmpere, 24, 24564, 84, 40, 80, 0.95, 1008, 0, 0, 4, 450, 0.35, false, "NVIDIA Ada whitepaper"},
      {"RTX 3080", "3080", "", kAmpere, 10, 10240, 68, 29.8, 59.5, 0.95, 760, 0, 0, 4, 320, 0.2, false, "NVIDIA GA102 whitepaper"},
      {"RTX 3080 Ti", "3080", "ti", kAmpere, 12, 12288, 80, 34.1, 68.2, 0.95, 912, 0, 0, 4, 350, 0.25, false, "NVIDIA Ada whitepaper"},
      {"RTX 3070", "3070", "", kAmpere, 8, 8192, 46, 20.3, 40.6, 0.95, 448, 0, 0, 4, 220, 0.15, false, "NVIDIA GA102 whitepaper"},
      {"RTX 3060", "3060", "", kAmpere, 12, 12288, 28, 12.7, 25.5, 0.95, 360, 0, 0, 4, 170, 0.1, false, "NVIDIA GeForce RTX 3060 specifications"},
      {"RTX 3060 Ti", "3060", "ti", kAmpere, 8, 8192, 38, 16.2, 32.4, 0.95, 448, 0, 0, 4, 200, 0.1, false, "NVIDIA GeForce RTX 3060 specifications"},
      {"RTX 2080", "2080", "", kTuring, 8, 8192, 46, 10.1, 40.3, 0.9, 448, 0, 0, 3, 215, 0.2, false, "NVIDIA Turing whitepaper"},
      {"RTX 2080 Ti", "2080", "ti", kTuring, 11, 11264, 68, 13.4, 53.8, 0.9, 616, 0, 0, 3, 250, 0.2, false, "NVIDIA Turing whitepaper"},
      {"MI325X", "mi325x", "", kCdna3, 256, 262128, 304, 163.4, 1307, 0.6, 6000, 448, 8, 5, 1000, 3.5, false, "AMD Instinct MI325X data sheet"},
      {"MI300X", "mi300x", "", kCdna3, 192, 196592, 304, 163.4, 1307, 0.47, 5300, 448, 8, 5, 750, 3.0, true, "AMD Instinct MI300X data sheet"},
      {"MI250X", "mi250x", "", kCdna2, 64, 65520, 110, 47.9, 191.5, 0.65, 1638, 100, 8, 4, 250, 0.8, false, "AMD Instinct MI200 data sheet"},
      {"MI250", "mi250", "", kCdna2, 64, 65520, 104, 45.3, 181, 0.65, 1638, 100, 8, 4, 250, 0.8, false, "AMD Instinct MI200 data sheet"},
      {"MI210", "mi210", "", kCdna2, 64, 65520, 104, 45.3, 181, 0.65, 1638, 0, 0, 4, 300, 1.0, false, "AMD Instinct MI210 data sheet"},
      {"MI100", "mi100", "", kCdna2, 32, 32752, 120, 46.1, 184.6, 0.55, 1230, 0, 0, 4, 300, 0.6, false, "AMD Instinct MI100 data sheet"},
  };
  return models;
}

}  // namespace unidle
