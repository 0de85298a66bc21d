# One static library, verbfab_LAYER, for each folder of src/. Each links the layers before it.
# scripts/check_layers.py reads this list too.
set(VERBFAB_LAYERS
    base packet topology routing hca transport adapter fabric cm sm uapi service preload cli)

set(lower_layers Threads::Threads)
foreach(layer IN LISTS VERBFAB_LAYERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")

  if(sources)
    add_library(verbfab_${layer} STATIC ${sources})
    target_compile_options(verbfab_${layer} PRIVATE ${LTO_COMPILE_OPTIONS})
    set(scope PUBLIC)
  else()
    add_library(verbfab_${layer} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(verbfab_${layer} ${scope} src)
  target_link_libraries(verbfab_${layer} ${scope} ${lower_layers})

  # The preload layer defines open, write and their kin: a program that linked it would get those.
  if(NOT layer STREQUAL "preload")
    set(lower_layers verbfab_${layer})
  elseif(sources)
    target_compile_options(verbfab_preload PRIVATE -U_FORTIFY_SOURCE)
  endif()
endforeach()
