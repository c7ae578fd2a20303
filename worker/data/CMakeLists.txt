vla_library(vla_python_values SOURCES python_values.cc LINKS vla_pickle vla_text)

# Reading files needs no LibTorch; cutting them into batches does.
vla_library(vla_dataset
  SOURCES decoder.cc file_finder.cc findings.cc lerobot_data_file.cc lerobot_dataset.cc
          lerobot_features.cc lerobot_frames.cc lerobot_index.cc lerobot_info.cc lerobot_layout.cc
          lerobot_rows.cc lerobot_tasks.cc lerobot_writer.cc modality.cc parquet_file.cc
          path_template.cc picture_cache.cc records.cc statistics.cc video.cc video_writer.cc
          calvin_dataset.cc calvin_folder.cc calvin_lmdb.cc joined_dataset.cc jpeg_decoder.cc
          stored_dataset.cc
  LINKS vla_base vla_python_values vla_schema vla_text Parquet::parquet_shared PkgConfig::ffmpeg
        PkgConfig::jpeg zip ${lmdb_LIBRARY})
vla_library(vla_data TORCH
  SOURCES conversation_file.cc episode_choice.cc job_data.cc mixture.cc recipes.cc resize.cc
          room_set.cc sample_reader.cc selection.cc subtasks.cc
  LINKS vla_dataset vla_job vla_rooms vla_train gomp)
