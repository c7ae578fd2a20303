vla_library(vla_text
  SOURCES added_tokens.cc bpe.cc bpe_training.cc byte_alphabet.cc character_map.cc dct.cc
          fast_tokenizer.cc json_fields.cc pattern.cc post_processor.cc pre_tokenizer.cc
          text_normalizer.cc token_decoder.cc tokenizer.cc tokenizer_fitting.cc unicode.cc
          unigram.cc word_model.cc
  LINKS vla_base vla_unicode)
