// Places in a job's folder that both workers and clients know.
#ifndef VLA_COMMON_JOB_JOB_FOLDER_H_
#define VLA_COMMON_JOB_JOB_FOLDER_H_

#include <string>

namespace vla {

// What `tensorboard --logdir` takes to show this job alone.
inline std::string TensorBoardDir(const std::string& job_folder) {
  return job_folder + "/tensorboard";
}

}  // namespace vla

#endif  // VLA_COMMON_JOB_JOB_FOLDER_H_
