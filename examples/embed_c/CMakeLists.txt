cmake_minimum_required(VERSION 3.22)
project(embed_c C)

find_package(weft 0.1 REQUIRED)

add_executable(prepare prepare.c)
target_link_libraries(prepare PRIVATE weft::weft)
add_executable(deploy deploy.c)
target_link_libraries(deploy PRIVATE weft::runtime)
