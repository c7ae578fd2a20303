vla_library(vla_text
  SOURCES added_tokens.cc bpe.cc bpe_training.cc byte_alphabet.cc dct.cc fast_tokenizer.cc
          json_fields.cc pattern.cc pre_tokenizer.cc tokenizer.cc tokenizer_fitting.cc
          unicode.cc text_normalizer.cc
  LINKS vla_base vla_unicode)
