#include "worker/draw/canvas.h"

#include <fontconfig/fontconfig.h>

#include <cstring>
#include <mutex>

#include "common/base/bundled.h"

namespace vla {
namespace {

cairo_t* NewContext(int height, int width) {
  cairo_surface_t* surface =
      cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
  cairo_t* context = cairo_create(surface);
  cairo_surface_destroy(surface);
  return context;
}

// So that text needs neither fonts nor Fontconfig's settings on the system.
void UseBundledFont() {
  const std::optional<fs::path> font = BundledFile("DejaVuSans.ttf");
  if (!font) return;
  FcConfig* fonts = FcConfigCreate();
  FcConfigAppFontAddFile(fonts,
                         reinterpret_cast<const FcChar8*>(font->c_str()));
  FcConfigSetCurrent(fonts);
  FcConfigDestroy(fonts);
}

void SetColor(cairo_t* context, Color color) {
  cairo_set_source_rgb(context, color.red, color.green, color.blue);
}

}  // namespace

Canvas::Canvas(int height, int width, Color background)
    : context_(NewContext(height, width), cairo_destroy) {
  SetColor(context_.get(), background);
  cairo_paint(context_.get());
  cairo_set_line_cap(context_.get(), CAIRO_LINE_CAP_ROUND);
  cairo_set_line_join(context_.get(), CAIRO_LINE_JOIN_ROUND);
}

void Canvas::Trace(std::span<const Point> points, Color color) {
  SetColor(context_.get(), color);
  cairo_new_path(context_.get());
  // The first point twice, so that a line of one point shows as a dot.
  if (!points.empty()) cairo_move_to(context_.get(), points[0].x, points[0].y);
  for (const Point& point : points)
    cairo_line_to(context_.get(), point.x, point.y);
}

void Canvas::FillPolygon(std::span<const Point> corners, Color color) {
  Trace(corners, color);
  cairo_fill(context_.get());
}

void Canvas::DrawLine(std::span<const Point> points, Color color,
                      double thickness) {
  Trace(points, color);
  cairo_set_line_width(context_.get(), thickness);
  cairo_stroke(context_.get());
}

void Canvas::DrawText(const std::string& text, Point anchor, Color color,
                      double align) {
  static std::once_flag once;
  std::call_once(once, UseBundledFont);
  cairo_t* context = context_.get();
  cairo_select_font_face(context, "DejaVu Sans", CAIRO_FONT_SLANT_NORMAL,
                         CAIRO_FONT_WEIGHT_NORMAL);
  cairo_set_font_size(context, 12);
  cairo_text_extents_t extents;
  cairo_text_extents(context, text.c_str(), &extents);
  SetColor(context, color);
  cairo_move_to(context, anchor.x - align * extents.x_advance, anchor.y);
  cairo_show_text(context, text.c_str());
}

void Canvas::DrawPicture(std::span<const uint8_t> rgb, int width,
                         Point top_left, Point size) {
  std::vector<uint32_t> pixels(rgb.size() / 3);
  for (size_t i = 0; i < pixels.size(); ++i)
    pixels[i] = rgb[3 * i] << 16 | rgb[3 * i + 1] << 8 | rgb[3 * i + 2];
  const int height = static_cast<int>(pixels.size()) / width;
  cairo_surface_t* picture = cairo_image_surface_create_for_data(
      reinterpret_cast<unsigned char*>(pixels.data()), CAIRO_FORMAT_RGB24,
      width, height, 4 * width);
  cairo_t* context = context_.get();
  cairo_save(context);
  cairo_translate(context, top_left.x, top_left.y);
  cairo_scale(context, size.x / width, size.y / height);
  cairo_set_source_surface(context, picture, 0, 0);
  // An enlarged picture shows its pixels.
  if (size.x >= width)
    cairo_pattern_set_filter(cairo_get_source(context), CAIRO_FILTER_NEAREST);
  cairo_paint(context);
  cairo_restore(context);
  cairo_surface_destroy(picture);
}

std::vector<uint8_t> Canvas::Rgb() const {
  cairo_surface_t* surface = cairo_get_target(context_.get());
  cairo_surface_flush(surface);
  const int height = cairo_image_surface_get_height(surface);
  const int width = cairo_image_surface_get_width(surface);
  const uint8_t* row = cairo_image_surface_get_data(surface);
  std::vector<uint8_t> rgb(size_t{3} * height * width);
  auto out = rgb.begin();
  for (int y = 0; y < height;
       ++y, row += cairo_image_surface_get_stride(surface)) {
    for (int x = 0; x < width; ++x) {
      uint32_t pixel = 0;
      std::memcpy(&pixel, row + x * sizeof(pixel), sizeof(pixel));
      for (const int shift : {16, 8, 0})
        *out++ = static_cast<uint8_t>(pixel >> shift);
    }
  }
  return rgb;
}

absl::Status Canvas::WritePng(const fs::path& path) const {
  std::string png;
  const cairo_status_t status = cairo_surface_write_to_png_stream(
      cairo_get_target(context_.get()),
      [](void* out, const unsigned char* bytes, unsigned size) {
        static_cast<std::string*>(out)->append(bytes, bytes + size);
        return CAIRO_STATUS_SUCCESS;
      },
      &png);
  if (status == CAIRO_STATUS_SUCCESS) return WriteFileAtomically(path, png);
  return absl::InternalError(absl::StrCat("cannot draw ", path.string(), ": ",
                                          cairo_status_to_string(status)));
}

}  // namespace vla
