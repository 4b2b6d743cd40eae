cmake_minimum_required(VERSION 3.18)
project(detect C CXX)
find_package(MPI REQUIRED)

add_executable(in-c detect.c)
target_link_libraries(in-c MPI::MPI_C)

configure_file(detect.c detect.cc COPYONLY)
add_executable(in-cxx "${CMAKE_CURRENT_BINARY_DIR}/detect.cc")
target_link_libraries(in-cxx MPI::MPI_CXX)
