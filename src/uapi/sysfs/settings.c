#include "uapi/sysfs/settings.h"

#include "uapi/sysfs/entries.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct open_setting {
	struct list link;
	struct watch pipe;
	struct loop *loop;
	const struct sysfs_entry *entry;
	struct sysfs_subject subject;
};

static void close_setting(struct open_setting *setting)
{
	loop_remove(setting->loop, &setting->pipe);
	close(setting->pipe.fd);
	list_remove(&setting->link);
	free(setting);
}

/* Each line is a value, since a pipe joins writes. The log gets the reason for a refusal. */
static int store_lines(const struct sysfs_entry *entry, const struct sysfs_subject *subject,
		       char *text)
{
	struct error err = { 0 };
	char *rest;

	for (const char *line = strtok_r(text, "\r\n", &rest) ?: ""; line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		if (entry->store(subject, line, &err)) {
			log_warning("%s: %s", subject->node->name, err.text);
			return -err.code;
		}
	}
	return 0;
}

static void take_writes(struct watch *watch, uint32_t events UNUSED)
{
	struct open_setting *setting = container_of(watch, struct open_setting, pipe);
	char text[SYSFS_TEXT_MAX];
	const ssize_t length = read(watch->fd, text, sizeof(text) - 1);

	if (length == 0)
		close_setting(setting);
	if (length <= 0)
		return;
	text[length] = '\0';
	store_lines(setting->entry, &setting->subject, text);
}

int sysfs_setting_write(const struct node *node, const char *path, const char *text)
{
	struct sysfs_subject subject;
	const struct sysfs_entry *entry = sysfs_find_setting(node, path, &subject);
	char lines[SYSFS_TEXT_MAX];

	if (!entry)
		return -ENODEV;
	if ((size_t)snprintf(lines, sizeof(lines), "%s", text) >= sizeof(lines))
		return -EINVAL;
	return store_lines(entry, &subject, lines);
}

int sysfs_setting_open(struct list *open_settings, const struct node *node, const char *path)
{
	struct sysfs_subject subject;
	const struct sysfs_entry *entry = sysfs_find_setting(node, path, &subject);
	int ends[2];

	if (!entry)
		return -EACCES;
	if (pipe2(ends, O_CLOEXEC))
		return -ENFILE;

	struct loop *loop = node->fabric->registry->loop;
	struct open_setting *setting = malloc(sizeof(*setting));

	if (setting)
		*setting = (struct open_setting){ .pipe = { ends[0], take_writes },
						  .loop = loop,
						  .entry = entry,
						  .subject = subject };
	if (!setting || fcntl(ends[0], F_SETFL, O_NONBLOCK) ||
	    loop_add(loop, &setting->pipe, EPOLLIN)) {
		free(setting);
		close(ends[0]);
		close(ends[1]);
		return -ENOMEM;
	}
	list_append(open_settings, &setting->link);
	return ends[1];
}

void sysfs_settings_catch_up(struct list *open_settings)
{
	list_for_each(setting, open_settings, struct open_setting, link)
		take_writes(&setting->pipe, EPOLLIN);
}

void sysfs_settings_close(struct list *open_settings)
{
	list_for_each(setting, open_settings, struct open_setting, link)
		close_setting(setting);
}
