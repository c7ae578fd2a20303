# Reading files needs no LibTorch; cutting them into batches does.
vla_library(vla_dataset
  SOURCES decoder.cc lerobot_dataset.cc lerobot_index.cc lerobot_layout.cc lerobot_writer.cc
          parquet_file.cc path_template.cc picture_cache.cc statistics.cc video.cc video_writer.cc
  LINKS vla_base vla_schema Parquet::parquet_shared PkgConfig::ffmpeg)
vla_library(vla_data TORCH
  SOURCES conversation_file.cc episode_choice.cc job_data.cc mixture.cc recipes.cc resize.cc
          sample_reader.cc selection.cc
  LINKS vla_dataset vla_job vla_train gomp)
