# Writes OUTPUT, the C++ that defines `page_file`, from the files in FOLDER. Run it with `cmake -P`.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
set(arrays "")
set(cases "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
  string(MAKE_C_IDENTIFIER ${name} array)
  string(APPEND arrays "static const char ${array}[] = {${bytes}};\n")
  string(APPEND cases "  if (name == \"${name}\") return std::string_view(${array}, sizeof ${array});\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"site/page.h\"
${arrays}
std::optional<std::string_view> quark::server::page_file(std::string_view name) {
${cases}  return std::nullopt;
}
")
