cmake_minimum_required(VERSION 4.4)
project(embed_c C)
set(CMAKE_C_STANDARD 23)

find_package(weft 0.1 REQUIRED)

add_executable(prepare prepare.c)
target_link_libraries(prepare PRIVATE weft::weft)
add_executable(deploy deploy.c)
target_link_libraries(deploy PRIVATE weft::runtime)
