#include "cli/suite/program.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/suite/text.h"

enum { MOST_SEGMENTS = 64, MOST_DYNAMIC_ENTRIES = 512 };

static size_t read_array(int file, void *array, size_t element_bytes, size_t count, uint64_t offset)
{
    ssize_t bytes = pread(file, array, count * element_bytes, (off_t)offset);
    return bytes > 0 ? (size_t)bytes / element_bytes : 0;
}

static void note_library(struct tutti_program *program, const char *name)
{
    program->is_own |= tutti_text_after(name, "libtutti") != NULL;
    if (tutti_text_after(name, "libmpich.so") || strcmp(name, "libmpi.so.12") == 0)
        program->mpi = TUTTI_MPICH;
    else if (strcmp(name, "libmpi.so.40") == 0)
        program->mpi = TUTTI_OPEN_MPI;
}

static void read_libraries(int file, const Elf64_Ehdr *header, struct tutti_program *program)
{
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES];
    size_t entry_count = 0,
           segment_count = read_array(file, segments, sizeof *segments,
                                      tutti_min(header->e_phnum, MOST_SEGMENTS), header->e_phoff);
    for (size_t i = 0; i < segment_count; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            entry_count = read_array(file, entries, sizeof *entries,
                                     tutti_min(segments[i].p_filesz / sizeof *entries, MOST_DYNAMIC_ENTRIES),
                                     segments[i].p_offset);

    uint64_t names_address = 0, names_offset = 0;
    for (size_t i = 0; i < entry_count; i++)
        if (entries[i].d_tag == DT_STRTAB)
            names_address = entries[i].d_un.d_ptr;
    for (size_t i = 0; i < segment_count; i++)
        if (segments[i].p_type == PT_LOAD && names_address - segments[i].p_vaddr < segments[i].p_filesz)
            names_offset = names_address - segments[i].p_vaddr + segments[i].p_offset;

    for (size_t i = 0; i < entry_count; i++) {
        char name[64] = "";
        if (entries[i].d_tag == DT_NEEDED &&
            read_array(file, name, 1, sizeof name - 1, names_offset + entries[i].d_un.d_val))
            note_library(program, name);
    }
}

struct tutti_program tutti_program_inspect(const char *path)
{
    struct tutti_program program = { 0 };
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return program;
    Elf64_Ehdr header;
    program.is_elf = read_array(file, &header, sizeof header, 1, 0) &&
                     memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64;
    if (program.is_elf)
        read_libraries(file, &header, &program);
    close(file);
    return program;
}
