# cmake -DINPUT=FILE -DOUTPUT=FILE.h -P embed.cmake defines kJobDescriptors as the file's bytes.
file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes ${bytes})
file(SIZE ${INPUT} size)
file(WRITE ${OUTPUT} "#include <string_view>
inline constexpr std::string_view kJobDescriptors(\"${bytes}\", ${size});
")
