weft_layer(formats USES ir SOURCES files.cpp matrix_market.cpp npy.cpp plan_file.cpp)
target_link_libraries(weft_formats PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(weft_formats SYSTEM PRIVATE ${WEFT_XXHASH_INCLUDE})
