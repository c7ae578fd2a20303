#include "worker/rooms/mesh.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "assimp/BaseImporter.h"
#include "assimp/Importer.hpp"
#include "assimp/importerdesc.h"
#include "assimp/postprocess.h"
#include "assimp/scene.h"
#include "common/base/text.h"

namespace vla::rooms {
namespace {

constexpr int64_t kMaxMeshBytes = 512 << 20;
// Of triangles, and of vertices.
constexpr size_t kMaxMeshItems = 8'000'000;

using Transform = aiMatrix4x4t<double>;

// Assimp goes by a file's content, and has fifty other parsers to try on it.
void KeepOnlyGltf(Assimp::Importer& importer) {
  for (size_t i = importer.GetImporterCount(); i-- > 0;) {
    if (absl::StrContains(importer.GetImporterInfo(i)->mName, "glTF2"))
      continue;
    const std::unique_ptr<Assimp::BaseImporter> other(importer.GetImporter(i));
    importer.UnregisterLoader(other.get());
  }
}

void AppendPart(const aiMesh& part, const Transform& transform, Mesh& mesh) {
  const auto first = static_cast<uint32_t>(mesh.vertices.size());
  for (const aiVector3D& vertex :
       std::span(part.mVertices, part.mNumVertices)) {
    const auto placed =
        transform * aiVector3t<double>(vertex.x, vertex.y, vertex.z);
    mesh.vertices.push_back({placed.x, placed.y, placed.z});
  }
  for (const aiFace& face : std::span(part.mFaces, part.mNumFaces)) {
    if (face.mNumIndices != 3) continue;
    mesh.triangles.push_back({first + face.mIndices[0],
                              first + face.mIndices[1],
                              first + face.mIndices[2]});
  }
}

absl::StatusOr<Mesh> Flatten(const aiScene& scene) {
  Mesh mesh;
  std::vector<std::pair<const aiNode*, Transform>> pending = {
      {scene.mRootNode, Transform()}};
  while (!pending.empty()) {
    const auto [node, parent] = pending.back();
    pending.pop_back();
    const Transform transform = parent * Transform(node->mTransformation);
    for (const unsigned index : std::span(node->mMeshes, node->mNumMeshes)) {
      const aiMesh& part = *scene.mMeshes[index];
      if (mesh.vertices.size() + part.mNumVertices > kMaxMeshItems ||
          mesh.triangles.size() + part.mNumFaces > kMaxMeshItems) {
        return absl::InvalidArgumentError(absl::StrCat(
            "it has more than ", kMaxMeshItems, " triangles or vertices"));
      }
      AppendPart(part, transform, mesh);
    }
    for (const aiNode* child : std::span(node->mChildren, node->mNumChildren))
      pending.emplace_back(child, transform);
  }
  if (mesh.triangles.empty())
    return absl::InvalidArgumentError("it has no triangles");
  return mesh;
}

}  // namespace

absl::StatusOr<Mesh> ReadMesh(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  if (file.size() > kMaxMeshBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), " is larger than ",
                     FormatBytes(kMaxMeshBytes), "; simplify the mesh"));
  }
  Assimp::Importer importer;
  KeepOnlyGltf(importer);
  // Validation checks every index that Flatten() follows.
  const aiScene* scene =
      importer.ReadFile(path.string(), aiProcess_ValidateDataStructure);
  if (scene == nullptr || scene->mRootNode == nullptr) {
    return absl::DataLossError(absl::StrCat(
        "cannot read ", path.string(), " as glTF 2: ",
        Printable(importer.GetErrorString()), "; export the mesh again"));
  }
  return WithContext(Flatten(*scene), path.string());
}

}  // namespace vla::rooms
