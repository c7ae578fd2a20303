// Parsing these takes most of clang-tidy's time, so tidy.py precompiles them.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <ranges>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "google/protobuf/generated_message_reflection.h"
#include "google/protobuf/map_field.h"
#include "google/protobuf/message.h"
#include "nlohmann/json.hpp"
#include "proto/checkpoint.pb.h"

#ifdef VLA_WITH_TORCH
#include <ATen/ATen.h>
#else
#include "grpcpp/grpcpp.h"
#include "proto/coordinator.grpc.pb.h"
#include "proto/state.pb.h"
#endif
