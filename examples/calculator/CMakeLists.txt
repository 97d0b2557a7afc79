cmake_minimum_required(VERSION 4.4)
project(calculator CXX)

find_package(weft 0.1 REQUIRED)

add_executable(calculator calculator.cpp)
target_link_libraries(calculator PRIVATE weft::weft)
