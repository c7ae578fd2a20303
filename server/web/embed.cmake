# cmake -DFILES=A;B -DOUTPUT=FILE.cc -P embed.cmake defines PageFiles() of page_files.h.
foreach(file ${FILES})
  get_filename_component(name ${file} NAME)
  file(READ ${file} content)
  string(APPEND entries "    {\"${name}\", R\"page(${content})page\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"server/web/page_files.h\"

std::span<const vla::PageFile> vla::PageFiles() {
  static constexpr PageFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
