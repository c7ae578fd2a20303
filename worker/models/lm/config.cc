#include "worker/models/lm/config.h"

#include <string>

#include "common/base/text.h"

namespace vla::lm {
namespace {

absl::Status CheckSupported(const hf::Json& config) {
  const hf::Json& type = hf::Member(config, "model_type");
  if (type != "qwen2" && type != "llama") {
    return absl::UnimplementedError(absl::StrCat(
        "model_type: ", Quoted(type.is_string() ? type.get<std::string>() : ""),
        " is not supported; use a model of the type qwen2 or llama"));
  }
  absl::Status status = hf::ExpectIfGiven(config, "hidden_act", "silu");
  status.Update(hf::ExpectIfGiven(config, "attention_dropout", 0));
  for (const char* key : {"use_sliding_window", "mlp_bias"})
    status.Update(hf::ExpectIfGiven(config, key, false));
  status.Update(hf::ExpectIfGiven(config, "attention_bias", type == "qwen2"));
  return status;
}

absl::Status ReadRotary(const hf::Json& rope, Sizes& sizes) {
  VLA_RETURN_IF_ERROR(
      hf::ReadField(hf::Member(rope, "rope_theta"), "rope_theta", sizes));
  const char* key = rope.contains("rope_type") ? "rope_type" : "type";
  if (hf::Member(rope, key) != "llama3")
    return hf::ExpectIfGiven(rope, key, "default");
  Sizes::RopeScaling& scaling = *sizes.mutable_rope_scaling();
  VLA_RETURN_IF_ERROR(hf::ReadFields(rope, scaling));
  if (std::ssize(hf::FieldsAsJson(scaling)) ==
      Sizes::RopeScaling::descriptor()->field_count())
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "llama3 needs factor, low_freq_factor, high_freq_factor and "
      "original_max_position_embeddings");
}

}  // namespace

absl::StatusOr<Sizes> ReadSizes(const hf::Json& config) {
  VLA_RETURN_IF_ERROR(CheckSupported(config));
  const bool llama = config["model_type"] == "llama";
  Sizes sizes;
  sizes.set_model_type(llama ? Sizes::LLAMA : Sizes::QWEN2);
  sizes.set_rope_theta(1e4);
  sizes.set_tie_word_embeddings(false);
  if (llama) sizes.set_max_position_embeddings(2048);
  VLA_RETURN_IF_ERROR(hf::ReadFields(config, sizes));
  if (!sizes.has_num_key_value_heads() && sizes.has_num_attention_heads())
    sizes.set_num_key_value_heads(sizes.num_attention_heads());
  // transformers 5 has the second name.
  for (const char* key : {"rope_scaling", "rope_parameters"})
    VLA_RETURN_IF_ERROR(
        WithContext(ReadRotary(hf::Member(config, key), sizes), key));
  return sizes;
}

absl::StatusOr<Sizes> CompleteSizes(const Sizes& job, const Sizes& source) {
  Sizes sizes;
  sizes.set_model_type(Sizes::QWEN2);
  sizes.set_hidden_size(1536);
  sizes.set_intermediate_size(8960);
  sizes.set_num_hidden_layers(28);
  sizes.set_num_attention_heads(12);
  sizes.set_num_key_value_heads(2);
  sizes.set_rms_norm_eps(1e-6);
  sizes.set_rope_theta(1e6);
  sizes.set_tie_word_embeddings(true);
  sizes.set_initializer_range(0.02);
  sizes.set_max_position_embeddings(32768);
  sizes.MergeFrom(source);
  sizes.MergeFrom(job);

  const int heads = sizes.num_attention_heads();
  if (!sizes.has_head_dim()) {
    VLA_RETURN_IF_ERROR(hf::CheckMultiple("hidden_size", sizes.hidden_size(),
                                          "twice num_attention_heads",
                                          2 * heads));
    sizes.set_head_dim(sizes.hidden_size() / heads);
  }
  VLA_RETURN_IF_ERROR(
      hf::CheckMultiple("head_dim", sizes.head_dim(), "two", 2));
  VLA_RETURN_IF_ERROR(hf::CheckMultiple("num_attention_heads", heads,
                                        "num_key_value_heads",
                                        sizes.num_key_value_heads()));
  const Sizes::RopeScaling& scaling = sizes.rope_scaling();
  if (sizes.has_rope_scaling() &&
      scaling.high_freq_factor() <= scaling.low_freq_factor()) {
    return absl::InvalidArgumentError(
        "rope_scaling.high_freq_factor must be above low_freq_factor");
  }
  return sizes;
}

hf::Json ConfigJson(const Sizes& sizes) {
  const bool llama = sizes.model_type() == Sizes::LLAMA;
  hf::Json config = {
      {"architectures",
       hf::Json::array({llama ? "LlamaForCausalLM" : "Qwen2ForCausalLM"})},
      {"model_type", llama ? "llama" : "qwen2"},
      {"hidden_act", "silu"}};
  config.update(hf::FieldsAsJson(sizes));
  if (sizes.has_rope_scaling()) {
    config["rope_scaling"] = hf::FieldsAsJson(sizes.rope_scaling());
    config["rope_scaling"]["rope_type"] = "llama3";
  }
  return config;
}

nn::DecoderShape ShapeOf(const Sizes& sizes) {
  nn::DecoderShape shape = {
      .vocabulary = sizes.vocab_size(),
      .layers = sizes.num_hidden_layers(),
      .attention = {sizes.hidden_size(), sizes.num_attention_heads(),
                    sizes.num_key_value_heads(), sizes.head_dim(),
                    sizes.model_type() == Sizes::QWEN2},
      .mlp_width = sizes.intermediate_size(),
      .norm_epsilon = sizes.rms_norm_eps(),
      .rotary_base = sizes.rope_theta(),
      .rotary_sections = {sizes.head_dim() / 2},
      .deviation = sizes.initializer_range()};
  if (sizes.has_rope_scaling()) {
    const Sizes::RopeScaling& scaling = sizes.rope_scaling();
    shape.rotary_stretch = nn::RotaryStretch{
        scaling.factor(), scaling.low_freq_factor(), scaling.high_freq_factor(),
        static_cast<double>(scaling.original_max_position_embeddings())};
  }
  return shape;
}

}  // namespace vla::lm
