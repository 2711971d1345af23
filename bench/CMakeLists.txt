find_package(benchmark REQUIRED)
add_executable(kernels kernels.cpp)
lanewise_compile_options(kernels)
target_link_libraries(kernels PRIVATE lanewise benchmark::benchmark_main)
