vla_library(vla_web SOURCES http_server.cc LINKS vla_base httplib::httplib)
