#include "worker/models/qwen/config.h"

#include <numeric>
#include <vector>

#include "worker/nn/qwen_pictures.h"

namespace vla::qwen {
namespace {

using hf::CheckMultiple;
using hf::ExpectIfGiven;
using hf::Member;
using hf::ReadFields;

template <typename List>
std::vector<int64_t> Numbers(const List& list) {
  return {list.begin(), list.end()};
}

}  // namespace

Json Flatten(Json config) {
  Json text = Member(config, "text_config");
  if (!text.is_object()) return config;
  text.erase("model_type");
  // Some releases write this at both levels, and true at only one.
  if (Member(config, "tie_word_embeddings") == true)
    text.erase("tie_word_embeddings");
  for (const auto& [key, value] : text.items()) {
    if (!value.is_null()) config[key] = value;
  }
  return config;
}

absl::StatusOr<v1::QwenDecoder> ReadDecoder(const Json& config) {
  VLA_RETURN_IF_ERROR(ExpectIfGiven(config, "hidden_act", "silu"));
  VLA_RETURN_IF_ERROR(ExpectIfGiven(config, "use_sliding_window", false));
  VLA_RETURN_IF_ERROR(ExpectIfGiven(config, "attention_dropout", 0));
  v1::QwenDecoder decoder;
  VLA_RETURN_IF_ERROR(ReadFields(config, decoder));
  const Json& rope = config.contains("rope_parameters")
                         ? Member(config, "rope_parameters")
                         : Member(config, "rope_scaling");
  for (const char* key : {"type", "rope_type"}) {
    if (Member(rope, key) != "mrope")
      VLA_RETURN_IF_ERROR(ExpectIfGiven(rope, key, "default"));
  }
  VLA_RETURN_IF_ERROR(ReadFields(rope, decoder));
  return decoder;
}

absl::StatusOr<v1::QwenVision> ReadVision(const Json& config) {
  const Json& section = Member(config, "vision_config");
  v1::QwenVision vision;
  absl::Status status = ExpectIfGiven(section, "hidden_act", "silu");
  status.Update(ReadFields(section, vision));
  VLA_RETURN_IF_ERROR(WithContext(status, "vision_config"));
  return vision;
}

absl::StatusOr<v1::QwenDecoder> Complete(const v1::QwenDecoder& job,
                                         const v1::QwenDecoder& source) {
  v1::QwenDecoder sizes;
  sizes.set_hidden_size(2048);
  sizes.set_intermediate_size(11008);
  sizes.set_num_hidden_layers(36);
  sizes.set_num_attention_heads(16);
  sizes.set_num_key_value_heads(2);
  sizes.set_rms_norm_eps(1e-6);
  sizes.set_rope_theta(1e6);
  sizes.set_tie_word_embeddings(true);
  sizes.set_initializer_range(0.02);
  sizes.MergeFrom(source);
  if (!job.mrope_section().empty()) sizes.clear_mrope_section();
  sizes.MergeFrom(job);

  const int heads = sizes.num_attention_heads();
  VLA_RETURN_IF_ERROR(CheckMultiple("hidden_size", sizes.hidden_size(),
                                    "twice num_attention_heads", 2 * heads));
  VLA_RETURN_IF_ERROR(CheckMultiple("num_attention_heads", heads,
                                    "num_key_value_heads",
                                    sizes.num_key_value_heads()));
  const int frequencies = sizes.hidden_size() / heads / 2;
  auto& sections = *sizes.mutable_mrope_section();
  if (sections.empty()) {
    const int each = (frequencies - frequencies / 4) / 2;
    for (const int count : {frequencies - 2 * each, each, each})
      sections.Add(count);
  }
  if (sections.size() != 3 ||
      std::reduce(sections.begin(), sections.end()) != frequencies) {
    return absl::InvalidArgumentError(absl::StrCat(
        "mrope_section must be three numbers that add up to half a head, ",
        frequencies));
  }
  return sizes;
}

absl::StatusOr<v1::QwenVision> Complete(const v1::QwenVision& job,
                                        const v1::QwenVision& source) {
  v1::QwenVision sizes;
  sizes.set_depth(32);
  sizes.set_hidden_size(1280);
  sizes.set_intermediate_size(3420);
  sizes.set_num_heads(16);
  sizes.set_patch_size(14);
  sizes.set_spatial_merge_size(2);
  sizes.set_temporal_patch_size(2);
  sizes.MergeFrom(source);
  if (!job.fullatt_block_indexes().empty()) sizes.clear_fullatt_block_indexes();
  sizes.MergeFrom(job);

  const int token_side = sizes.patch_size() * sizes.spatial_merge_size();
  if (!sizes.has_window_size()) sizes.set_window_size(4 * token_side);
  if (sizes.fullatt_block_indexes().empty()) {
    for (int block = 7; block < sizes.depth() - 1; block += 8)
      sizes.add_fullatt_block_indexes(block);
    sizes.add_fullatt_block_indexes(sizes.depth() - 1);
  }
  for (const int block : job.fullatt_block_indexes()) {
    if (block < sizes.depth()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("fullatt_block_indexes must be below depth (",
                     sizes.depth(), "), not ", block));
  }
  VLA_RETURN_IF_ERROR(CheckMultiple("hidden_size", sizes.hidden_size(),
                                    "four times num_heads",
                                    4 * sizes.num_heads()));
  VLA_RETURN_IF_ERROR(CheckMultiple("window_size", sizes.window_size(),
                                    "patch_size * spatial_merge_size",
                                    token_side));
  return sizes;
}

Json ConfigJson(const v1::QwenDecoder& decoder, const v1::QwenVision& vision) {
  return {
      {"model_type", "qwen2_5_vl"},
      {"hidden_act", "silu"},
      {"hidden_size", decoder.hidden_size()},
      {"intermediate_size", decoder.intermediate_size()},
      {"num_hidden_layers", decoder.num_hidden_layers()},
      {"num_attention_heads", decoder.num_attention_heads()},
      {"num_key_value_heads", decoder.num_key_value_heads()},
      {"rms_norm_eps", decoder.rms_norm_eps()},
      {"rope_theta", decoder.rope_theta()},
      {"rope_scaling",
       {{"type", "mrope"},
        {"mrope_section", Numbers(decoder.mrope_section())}}},
      {"tie_word_embeddings", decoder.tie_word_embeddings()},
      {"initializer_range", decoder.initializer_range()},
      {"vision_config",
       {{"hidden_act", "silu"},
        {"depth", vision.depth()},
        {"hidden_size", vision.hidden_size()},
        {"intermediate_size", vision.intermediate_size()},
        {"num_heads", vision.num_heads()},
        {"out_hidden_size", decoder.hidden_size()},
        {"patch_size", vision.patch_size()},
        {"spatial_merge_size", vision.spatial_merge_size()},
        {"temporal_patch_size", vision.temporal_patch_size()},
        {"window_size", vision.window_size()},
        {"fullatt_block_indexes", Numbers(vision.fullatt_block_indexes())}}}};
}

Json PreprocessorJson(const v1::QwenVision& vision, int min_pixels,
                      int max_pixels) {
  return {{"image_processor_type", "Qwen2VLImageProcessor"},
          {"processor_class", "Qwen2_5_VLProcessor"},
          {"min_pixels", min_pixels},
          {"max_pixels", max_pixels},
          {"patch_size", vision.patch_size()},
          {"temporal_patch_size", vision.temporal_patch_size()},
          {"merge_size", vision.spatial_merge_size()},
          {"image_mean", nn::kQwenPixelMean},
          {"image_std", nn::kQwenPixelStd}};
}

nn::DecoderShape DecoderShapeOf(const v1::QwenDecoder& decoder,
                                int64_t vocabulary) {
  return {.vocabulary = vocabulary,
          .layers = decoder.num_hidden_layers(),
          .attention = {decoder.hidden_size(), decoder.num_attention_heads(),
                        decoder.num_key_value_heads(),
                        decoder.hidden_size() / decoder.num_attention_heads()},
          .mlp_width = decoder.intermediate_size(),
          .norm_epsilon = decoder.rms_norm_eps(),
          .rotary_base = decoder.rope_theta(),
          .rotary_sections = Numbers(decoder.mrope_section()),
          .deviation = decoder.initializer_range()};
}

nn::QwenVision::Shape VisionShapeOf(const v1::QwenVision& vision,
                                    const v1::QwenDecoder& decoder) {
  return {.depth = vision.depth(),
          .width = vision.hidden_size(),
          .mlp_width = vision.intermediate_size(),
          .heads = vision.num_heads(),
          .patch = vision.patch_size(),
          .merge = vision.spatial_merge_size(),
          .frames = vision.temporal_patch_size(),
          .window = vision.window_size() / vision.patch_size() /
                    vision.spatial_merge_size(),
          .whole_blocks = Numbers(vision.fullatt_block_indexes()),
          .output_width = decoder.hidden_size(),
          .deviation = decoder.initializer_range()};
}

}  // namespace vla::qwen
