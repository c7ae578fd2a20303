vla_library(vla_draw SOURCES canvas.cc chart.cc LINKS vla_base ${cairo_LIBRARY})
