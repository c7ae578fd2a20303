vla_library(vla_rooms
  SOURCES boxes.cc catalogue.cc collection.cc drawing.cc examples.cc generator.cc geometry.cc
          judge.cc mesh.cc prompt.cc python_json.cc retrieval.cc scene_file.cc split_file.cc
          tally.cc voxels.cc wording.cc
  LINKS vla_base vla_draw vla_python_values vla_text assimp::assimp)
