vla_library(vla_draw
  SOURCES canvas.cc chart.cc png.cc
  LINKS vla_base ${cairo_LIBRARY} ${fontconfig_LIBRARY})
